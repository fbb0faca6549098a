# yaml-language-server: $schema=../../docs/job.schema.json
description: TensorFlow's ResNet-50 benchmark on CPUs, through Intel MPI, in Singularity.
params:
  batch: {default: 64, help: For each worker}
  steps: 60
  data: /mnt/shared/TensorFlow/ilsvrc2012_tfrecords_20of1024
  image: /mnt/shared/TensorFlow/tf-horovod-gcc-impi2019-libfabric-mlnx.simg
  intel_mpi: /opt/intel/impi/2019.0.117/intel64
  libfabric: /opt/libfabric-debug
  provider: {default: verbs, help: Of libfabric; tcp where there is no InfiniBand}
  small: {default: false, choices: [false, true], help: Train a small stand-in on CPUs}

command: >
  python /opt/tensorflow-benchmarks/scripts/tf_cnn_benchmarks/tf_cnn_benchmarks.py
  --model=resnet50 --kmp_blocktime=1 --display_every=10 --data_format=NCHW --optimizer=momentum
  --forward_only=False --device=cpu --mkl=TRUE --variable_update=horovod --horovod_device=cpu
  --local_parameter_device=cpu --data_dir=${data} --data_name=imagenet
args: >
  --batch_size=${batch} --num_batches=${steps}
  --num_intra_threads=${threads} --num_inter_threads=${inter_op}

engine: hydra
accelerator: cpu
ranks-per-socket: 1
inter-op: 2
container: ${image}
mount: ${data}
prepend:
  PATH: ${intel_mpi}/bin
  LD_LIBRARY_PATH: ["${libfabric}/lib", "${intel_mpi}/lib"]
env:
  OMP_NUM_THREADS: ${max(threads / inter_op, 1)}
  I_MPI_FABRICS: shm:ofi
  I_MPI_OFI_PROVIDER: ${provider}
  I_MPI_DEBUG: 5
  HOROVOD_FUSION_THRESHOLD: 134217728

bench:
  vary: {nodes: [1, 2]}

when:
  - if: {small: true}
    command: ${job_dir}/small_resnet50.py
    params: {batch: 2, steps: 6, data: "${job_dir}"}
