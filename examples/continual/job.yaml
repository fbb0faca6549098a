# yaml-language-server: $schema=../../docs/job.schema.json
description: Continual learning with InSituML, from files or from a simulation that runs beside it.
params:
  loader: {default: offline, choices: [offline, streaming]}
  source: {default: files, choices: [files, producer], help: A producer gets half of each node}
  producer: {default: picongpu, help: The simulation to stream from}
  gpus_per_node: {default: 1, help: Fewer than the node has make a partial node}
  trainers: {default: "${gpus_per_node}", help: Ranks of the trainer on each node}
  gpu_kind: gpu
  environment: {required: true, help: The script that loads openPMD}
  insituml: ${env.INSITUML}
  io_config: io_config.py
  series: {default: "${run_id}.sst", help: Where the small stand-in's data goes}
  small: {default: false, choices: [false, true], help: Train a small stand-in on CPUs}

nodes: 1
time: 20m
mpi: true
accelerator: ${gpu_kind}
setup: ${environment}

roles:
  trainer:
    command: >
      ${insituml}/tools/openpmd-streaming-continual-learning.py --runner torchrun
      --io_config ${insituml}/share/configs/${io_config}
    args: --type_streamer ${loader}
    ranks-per-node: ${trainers}
    env: {MPICH_OFI_CXI_PID_BASE: 0}

when:
  - if: {site: frontier}
    params: {io_config: io_config_frontier_offline.py}
  - if: {site: hemera}
    params: {io_config: io_config_hemera.py}
  - if: {source: producer}
    params: {loader: streaming, trainers: "${max(gpus_per_node / 2, 1)}"}
    roles:
      producer:
        command: ${producer}
        ranks-per-node: ${max(gpus_per_node - trainers, 1)}
        env: {MPICH_OFI_CXI_PID_BASE: 1}
        after: trainer
        delay: 1s
  - if: {small: true}
    params: {environment: ""}
    accelerator: cpu
    roles:
      trainer: {command: "${job_dir}/small_trainer.py ${series}"}
      producer: {command: "${job_dir}/small_producer.py ${series}", ranks: 1, nodes: 1}
  - if: {small: true, source: files}
    params: {series: "${run_id}.bp"}
    roles:
      trainer: {after-end: producer}
