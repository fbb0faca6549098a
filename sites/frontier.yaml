# Frontier, at the Oak Ridge Leadership Computing Facility. Written from its user guide, and not
# run there. Give your project with --account.
partition: batch
slurm-arg: [--constraint=nvme, "--network=single_node_vni,job_vni"]  # lets steps talk to each other
iface: hsn0              # for the master address, Gloo and NCCL
cpus-per-rank: 7         # one core of each eight is the system's
params:
  gpus_per_node: 8
  gpu_kind: rocm
  environment: /lustre/orion/${account}/proj-shared/openpmd_environment/env.sh
env:
  # MIOpen's cache must not be on Lustre.
  MIOPEN_USER_DB_PATH: /mnt/bb/${env.USER}
  MIOPEN_DISABLE_CACHE: 1
