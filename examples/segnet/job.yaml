# yaml-language-server: $schema=../../docs/job.schema.json
description: SegNet in Keras, on Gaudi through Open MPI or on GPUs or CPUs through Horovod.
params:
  dtype: {default: bf16, choices: [bf16, fp32, amp], help: "amp is fp32 with TensorFlow's mixed precision, for GPUs"}
  data_type: {default: "${dtype}", choices: [bf16, fp32], help: What the program is told}
  batch: 16
  workers: 4
  epochs: 125
  data: {default: /home/dataset1, help: The directory of the prepared images}
  small: {default: false, choices: [false, true], help: Train a small stand-in on CPUs}

command: -m keras_segmentation train
args: >
  --train_images=${data}/images_prepped_train/
  --train_annotations=${data}/annotations_prepped_train/
  --val_images=${data}/images_prepped_test/
  --val_annotations=${data}/annotations_prepped_test/
  --n_classes=12 --input_height=320 --input_width=640 --model_name=vgg_segnet
  --data_type=${data_type} --distributed --batch_size=${batch} --epoch ${epochs}
ranks: ${workers}
accelerator: hpu
engine: horovod

when:
  - if: {accelerator: hpu}
    engine: openmpi
    hcl-config: true
    args: --train_engine=hpu
  - if: {accelerator: gpu}
    args: --train_engine=gpu --loss_type=2
  - if: {accelerator: cpu}
    args: --train_engine=cpu --loss_type=2
  - if: {accelerator: gpu, dtype: amp}
    params: {data_type: fp32}
    env: {TF_ENABLE_AUTO_MIXED_PRECISION: 1}
  - if: {small: true}
    command: ${job_dir}/small_segnet.py
    accelerator: cpu
    params: {workers: 2, epochs: 6}
