# yaml-language-server: $schema=../../docs/job.schema.json
description: ResNet-50 on the 64 IPUs of a Graphcore POD, through poprun.
params:
  config: {default: resnet50_16ipus_8k_bn_pipeline, help: A configuration of the training script}
  epochs: 5
  sdk: {default: ~/sdks/poplar/enable, help: The script that enables the Poplar SDK}
  cache: /localdata/${env.USER}/exec_cache
  small: {default: false, choices: [false, true], help: Train a small stand-in on CPUs}

command: >
  python3 train.py --config ${config} --loss-scaling 0 --num-epochs ${epochs}
  --clean-dir False --validation False
chdir: ~/public_examples/vision/cnns/tensorflow2
sync: [~/public_examples, ~/sdks, ~/venvs]
setup: ${sdk}
venv: ~/venvs/poplar

engine: poprun
ranks: 16
replicas: 16
ipus-per-replica: 4
ipu-cache: ${cache}
engine-arg: [--print-topology=yes, --vipu-server-timeout=500]
show-ranks: 0
env:
  TF_CPP_VMODULE: poplar_compiler=0, poplar_executor=0
  TF_POPLAR_FLAGS: --executable_cache_path=${cache}
  HOROVOD_LOG_LEVEL: WARN
  IPUOF_LOG_LEVEL: WARN
  POPLAR_LOG_LEVEL: WARN

when:
  - if: {small: true}
    command: ${job_dir}/../ddp/train.py --steps 100
    chdir: "~"
    params: {cache: ~/.cache/ipu, sdk: ""}
