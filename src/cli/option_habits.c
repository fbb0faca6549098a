#include "cli/option_habits.h"

#define TORCHRUN .launcher = "torchrun"
#define DEEPSPEED .launcher = "deepspeed"
#define ACCELERATE .launcher = "accelerate launch"
#define MPIRUN .launcher = "mpirun"
#define HOROVODRUN .launcher = "horovodrun"

#define NEEDLESS "rankrun needs no such flag, so drop it"
#define TO_SBATCH(flag)                                                                            \
    "only a batch job has that flag, so write 'rankrun submit --slurm-arg=--" flag " ...'"
#define TO_SLURM(flag) "to hand it to Slurm, write --slurm-arg=--" flag

// clang-format off
const struct option_habit option_habits[] = {
    /* Short flags that mean one thing to Slurm and another to a launcher */
    {"x", "env", .advice = "for mpirun's variable give -e NAME=VALUE, and for Slurm's hosts give --exclude"},
    {"c", "ranks", .advice = "for Slurm's CPUs per task give --cpus-per-rank, and for mpirun's ranks give -n"},
    {"t", "time", .advice = "for Slurm's time limit give --time, and for torchrun's --tee write 'rankrun torchrun ...'"},
    {"p", "partition", .advice = "for Slurm's partition give --partition, and for horovodrun's port give --ssh-port"},
    {"i", "hosts", .advice = "for DeepSpeed's --include give --hosts and --devices, and for Slurm's --input redirect rankrun's input"},

    {"explain", .advice = "--explain is for another launcher's line, with none of -n, --ranks-per-node and -f before it; for any job, 'rankrun plan' shows what would run"},

    /* sbatch, salloc and srun */
    {"ntasks", .option = "ranks"},
    {"ntasks-per-node tasks-per-node", .option = "ranks-per-node"},
    {"ntasks-per-socket", .option = "ranks-per-socket"},
    {"cpus-per-task", .option = "cpus-per-rank"},
    {"gpus-per-task", .option = "devices-per-rank"},
    {"w nodelist", .option = "hosts"},
    {"F nodefile", .option = "hostfile"},
    {"A", .option = "account"},
    {"C", .option = "constraint"},
    {"J", .option = "name"},
    {"D", .option = "chdir"},
    {"O", .option = "overcommit"},
    {"Q", .option = "quiet"},
    {"test-only", .option = "dry-run"},
    {"test-only", .advice = "'rankrun submit --dry-run' prints the request to Slurm"},
    {"parsable", .option = "json"},
    {"G gpus", "gpus-per-node", .advice = "give --gpus-per-node N, or for a total write --slurm-arg=--gpus=N"},
    {"o output error", "log",
     .advice = "--log FILE gets the ranks' output; for a batch job's own file, give submit --slurm-arg=--output=FILE or --slurm-arg=--error=FILE"},
    {"export", "env", .advice = "give -e NAME=VALUE for each variable, or -e NAME for its value here"},
    {"cpu-bind", "bind", .advice = "give --bind cores, or --bind none"},
    {"gpu-bind", "isolate-devices", .advice = "rankrun gives each rank its device; --isolate-devices hides the others"},
    {"mpi", "mpi", .advice = "give --mpi alone, or name Slurm's plugin with --engine-arg=--mpi=NAME"},
    {"container-image", "container", .advice = "--container IMAGE runs the ranks in that image"},
    {"container-mounts", "mount", .advice = "give --mount for each path, with --container"},
    {"l", "label", .advice = "lines are labelled already, and --label chooses how"},
    {"wrap", .advice = "write the program and its arguments after the options"},
    {"W wait", .advice = "'rankrun wait' waits for a submitted run, and --grace is the time that ranks get to stop"},
    {"jobid", .advice = "to use an allocation that exists, start rankrun inside it"},
    {"pty", .advice = "rankrun runs a job's ranks, so use srun --pty for a shell"},
    {"multi-prog app configfile", "file", .advice = "for several programs, give -f a job file with roles"},
    {"u unbuffered K kill-on-bad-exit overlap", .advice = NEEDLESS},
    {"a array", .advice = TO_SBATCH("array=LIST")},
    {"requeue", .advice = TO_SBATCH("requeue")},
    {"no-requeue", .advice = TO_SBATCH("no-requeue")},
    {"open-mode", .advice = TO_SBATCH("open-mode=MODE")},
    {"prolog task-prolog", "setup", .advice = "--setup runs a file or shell lines on each host, before its ranks"},
    {"input stdin", .advice = "rankrun passes on its own input, so redirect that with <"},
    {"bcast preload-files preload-binary", "sync", .advice = "--sync DIR copies a directory to every host first"},
    {"b", "slurm-arg", .advice = TO_SLURM("begin=TIME")},
    {"d", "slurm-arg", .advice = TO_SLURM("dependency=LIST")},
    {"L", "slurm-arg", .advice = TO_SLURM("licenses=LIST")},
    {"M", "slurm-arg", .advice = TO_SLURM("clusters=LIST")},
    {"acctg-freq bb begin clusters comment contiguous core-spec cores-per-socket cpu-freq cpus-per-gpu deadline "
     "dependency distribution exclusive gpu-freq gpus-per-socket gres-flags hint hold licenses mail-type "
     "mail-user mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-kill kill-on-invalid-dep ntasks-per-core "
     "ntasks-per-gpu prefer priority profile reservation signal sockets-per-node spread-job "
     "switches threads-per-core time-min tmp use-min-nodes wait-all-nodes wckey", .option = "slurm-arg"},

    /* torchrun */
    {"nproc-per-node nproc", "ranks-per-node", TORCHRUN},
    {"nnodes", "nodes", TORCHRUN},
    {"max-restarts", "restarts", TORCHRUN},
    {"log-dir", "run-dir", TORCHRUN},
    {"role", "role-name", TORCHRUN},
    {"rdzv-id", "job-id", TORCHRUN},
    {"virtual-local-rank", "isolate-devices", TORCHRUN},
    {"node-rank machine-rank", "node-rank",
     "one rankrun starts all hosts of -H; to start rankrun on each host, give --engine join and --node-rank", TORCHRUN},
    {"rdzv-endpoint rdzv-backend rdzv-conf", "hosts", "rankrun needs no rendezvous, so name the hosts with -H", TORCHRUN},
    {"r redirects tee local-ranks-filter", "show-ranks",
     "every rank has a log already, and --show-ranks chooses the ranks on the console", TORCHRUN},
    {"standalone monitor-interval start-method no-python run-path use-env", .advice = NEEDLESS, TORCHRUN},

    /* deepspeed */
    {"num-gpus num-accelerators", "ranks-per-node", DEEPSPEED},
    {"num-nodes", "nodes", DEEPSPEED},
    {"include", "hosts", "give the hosts to --hosts, and their GPUs to --devices", DEEPSPEED},
    {"bind-cores-to-rank", "bind", "give --bind cores", DEEPSPEED},
    {"launcher-args", "engine-arg", DEEPSPEED},
    {"no-local-rank no-ssh-check force-multi", .advice = NEEDLESS, DEEPSPEED},
    {"deepspeed deepspeed-config", .advice = "that flag is the program's own, so put it after the program's name"},
    {"launcher bootstrap", "engine", .advice = "--engine chooses what starts the job, as in --engine ssh"},

    /* accelerate launch */
    {"num-processes", "ranks", ACCELERATE},
    {"num-machines", "nodes", ACCELERATE},
    {"main-process-ip", "master-addr", ACCELERATE},
    {"main-process-port", "master-port", ACCELERATE},
    {"gpu-ids", "devices", ACCELERATE},
    {"num-cpu-threads-per-process", "threads", ACCELERATE},
    {"cpu", "accelerator", "give --accelerator cpu", ACCELERATE},
    {"multi-gpu same-network", .advice = NEEDLESS, ACCELERATE},
    {"config-file", "ranks", "-f takes only a job file of rankrun", ACCELERATE},
    {"mixed-precision dynamo-* use-deepspeed use-fsdp use-megatron-lm fsdp-* megatron-lm-* deepspeed-* zero-stage "
     "zero3-* offload-* gradient-accumulation-steps gradient-clipping",
     .advice = "that flag is a setting of Accelerate", ACCELERATE},

    /* mpirun, of Open MPI and of Hydra */
    {"np", "ranks", MPIRUN},
    {"npernode ppn perhost", "ranks-per-node", MPIRUN},
    {"npersocket", "ranks-per-socket", MPIRUN},
    {"pernode", "ranks-per-node", "give --ranks-per-node 1", MPIRUN},
    {"host", "hosts", MPIRUN},
    {"machinefile default-hostfile", "hostfile", MPIRUN},
    {"wd wdir", "chdir", MPIRUN},
    {"cpus-per-proc", "cpus-per-rank", MPIRUN},
    {"timestamp-output", "timestamps", MPIRUN},
    {"output-filename", "run-dir", MPIRUN},
    {"env genv envlist genvlist", "env", "give -e NAME=VALUE for each variable, or -e NAME for its value here", MPIRUN},
    {"mca gmca prtemca pmixmca", "engine-arg", "with --mpi, write --engine-arg='--mca NAME VALUE'", MPIRUN},
    {"bind-to bind-to-core", "bind", "give --bind cores, or --bind none", MPIRUN},
    {"map-by rank-by rankfile rf", "ranks-per-node",
     "place ranks with --ranks-per-node, --ranks-per-socket and --cpus-per-rank", MPIRUN},
    {"oversubscribe", "overcommit",
     .advice = "--ranks-per-node may exceed a host's slots, and --overcommit allows more ranks than Slurm's CPUs"},
    {"tag-output prepend-rank", "label", "lines are labelled already, and --label chooses how", MPIRUN},
    {"report-bindings display-map display-allocation display", .advice = "'rankrun plan' shows where ranks would run", MPIRUN},
    {"prefix", "prepend", .advice = "to find programs or libraries on the hosts, give --prepend NAME=DIR"},
    {"timeout", "hang-timeout",
     .advice = "--hang-timeout ends a job without progress, and --time is the limit of a Slurm allocation"},
    {"use-hwthread-cpus nooversubscribe merge-stderr-to-stdout", .advice = "that flag is mpirun's own", MPIRUN},
    {"cpu-set cpu-list", .advice = "to keep the job on some cores, run rankrun under taskset"},
    {"genvnone envnone", .advice = "name the unwanted variables with --unset"},
    {"outfile-pattern errfile-pattern print-all-exitcodes", .advice = "each rank's log and status are in the run's directory"},
    {"nolocal", .advice = "name the hosts with -H"},
    {"tune", .advice = "give each parameter as -e OMPI_MCA_NAME=VALUE"},
    {"allow-run-as-root genvall envall", .advice = NEEDLESS, MPIRUN},

    /* horovodrun and poprun */
    {"num-proc", "ranks", HOROVODRUN},
    {"network-interface network-interfaces", "iface", HOROVODRUN},
    {"num-instances", .option = "ranks"},
    {"num-replicas", .option = "replicas"},

    /* tail, docker and others */
    {"n lines", .option = "tail"},
    {"rank", .option = "ranks"},
    {"log-level", .advice = "-v makes rankrun say more and -q less; a flag of the program goes after its name"},
    {"dry-run", "ranks", .advice = "'rankrun plan' shows where ranks would run, and starts none"},
    {"V version", .advice = "'rankrun version' prints the version"},
    {0},
};
// clang-format on
