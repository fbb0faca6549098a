# yaml-language-server: $schema=../../docs/job.schema.json
description: NVIDIA's ResNet-50 for MXNet, through horovodrun, as DLPerf measures it.
params:
  batch: {default: 32, help: For each GPU}
  dtype: {default: fp32, choices: [fp32, fp16]}
  iterations: 120
  repeat: {default: 1, help: Numbers the log}
  data: ${env.DATA_DIR}
  small: {default: false, choices: [false, true], help: Train a small stand-in on CPUs}

command: >
  python3 train.py --arch resnetv15 --num-layers 50 --num-classes 1000 --mode train
  --data-train ${data}/train.rec --data-train-idx ${data}/train.idx
  --gpus ${devices} --batch-size ${batch * world_size} --image-shape 3,224,224
  --lr 0.256 --lr-schedule cosine --optimizer sgd --mom 0.875 --wd 3.0517578125e-05
  --label-smoothing 0.1 --kv-store horovod --data-backend dali-gpu
  --benchmark-iters ${iterations} --no-metrics --disp-batches 1 --save-frequency 0 --num-epochs 1

engine: horovod
devices: 0
ssh-port: ${env.PORT:-}
start-timeout: 600
log: logs/ngc/mxnet/resnet50/bz${batch}/${nodes}n${ranks_per_node}g/r50_b${batch}_${dtype}_${repeat}.log
env:
  MXNET_UPDATE_ON_KVSTORE: 0
  MXNET_EXEC_ENABLE_ADDTO: 1
  MXNET_USE_TENSORRT: 0
  MXNET_GPU_WORKER_NTHREADS: 2
  MXNET_GPU_COPY_NTHREADS: 1
  MXNET_OPTIMIZER_AGGREGATION_SIZE: 54
  MXNET_HOROVOD_NUM_GROUPS: 16
  MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN_FWD: 999
  MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN_BWD: 25
  HOROVOD_CYCLE_TIME: 0.1
  HOROVOD_FUSION_THRESHOLD: 67108864
  HOROVOD_NUM_NCCL_STREAMS: 2

bench: # DLPerf's method
  case:
    - {nodes: 1, devices: "0"}
    - {nodes: 1, devices: "0,1,2,3"}
    - {nodes: 1, devices: "0,1,2,3,4,5,6,7"}
    - {nodes: 2, devices: "0,1,2,3,4,5,6,7"}
    - {nodes: 4, devices: "0,1,2,3,4,5,6,7"}
  repeat: 5
  pause: 20s
  skip: 20
  method: clock
  batch: batch

when:
  - if: {dtype: fp32}
    args: --dtype float32 --input-layout NHWC --fuse-bn-relu 0 --fuse-bn-add-relu 0
  - if: {dtype: fp16}
    args: >
      --dtype float16 --amp --fuse-bn-relu 1 --fuse-bn-add-relu 1 --input-layout NCHW
      --conv-layout NHWC --batchnorm-layout NHWC --pooling-layout NHWC
  - if: {small: true}
    command: >
      ${job_dir}/../resnet50-cpu/small_resnet50.py --batch_size ${batch} --num_batches ${iterations}
    accelerator: cpu
    devices:
    params: {batch: 2, iterations: 6}
    bench:
      case:
      vary: {nodes: [1, 2]}
      pause: 0
