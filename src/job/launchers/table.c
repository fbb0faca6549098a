#include "job/launchers/table.h"

#define ACCELERATE_PEER_FLAGS                                                                      \
    "--num_machines $WORLD_SIZE --machine_rank $RANK --main_process_ip $MASTER_ADDR "              \
    "--main_process_port $MASTER_PORT"
#define FABRIC_PEER_FLAGS                                                                          \
    "--num-nodes $WORLD_SIZE --node-rank $RANK --main-address $MASTER_ADDR --main-port "           \
    "$MASTER_PORT"

#define LIKE_TORCHRUN .runs_python = true, .joins_peers = true

const struct launcher_kind launcher_kinds[] = {
    {"torchrun ft_launcher", "torch.distributed.run", &torchrun_flags, LIKE_TORCHRUN},
    {"", "torch.distributed.launch", &torch_launch_flags, .local_rank_flag = "--local-rank",
     LIKE_TORCHRUN},
    {"accelerate accelerate-launch",
     "accelerate.commands.launch accelerate.commands.accelerate_cli", &accelerate_flags,
     .verb = "launch", .option = "--framework=accelerate", .peer_flags = ACCELERATE_PEER_FLAGS,
     LIKE_TORCHRUN},
    {"deepspeed deepspeed.pt ds", "deepspeed.launcher.runner deepspeed.launcher.launch",
     &deepspeed_flags, .option = "--framework=deepspeed", .local_rank_flag = "--local_rank",
     LIKE_TORCHRUN},
    {"colossalai", "", &torchrun_like_flags, .verb = "run", LIKE_TORCHRUN},
    {"fabric", "", &torchrun_like_flags, .verb = "run", .peer_flags = FABRIC_PEER_FLAGS,
     LIKE_TORCHRUN},
    {"fleetrun", "paddle.distributed.launch oneflow.distributed.launch", &torchrun_like_flags,
     LIKE_TORCHRUN},
    {"horovodrun", "horovod.runner.launch", &horovodrun_flags, .option = "--mpi"},
    {"mpirun mpiexec mpirun.openmpi mpiexec.openmpi mpirun.mpich mpiexec.mpich mpiexec.hydra "
     "mpiexec.gforker mpiexec_mpt mpirun_rsh orterun prterun oshrun",
     "", &mpirun_flags, .option = "--mpi"},
    {"srun", "", .flags = &srun_flags},
    {"jsrun aprun ibrun", "", &size_flags, .option = "--mpi"},
    {"flux", "", &size_flags, .verb = "run", .option = "--mpi"},
    {"poprun", "", &size_flags, .option = "--engine=poprun"},
    {"rankrun", "", .joins_peers = true},
    {0},
};
