"""Trains Keras's ResNet-50 under Horovod on small synthetic images, and prints its throughput."""

import argparse
import time

import horovod.tensorflow as hvd
import tensorflow as tf

SIDE = 64
CLASSES = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--batch_size", type=int, default=2, help="for each rank")
    parser.add_argument("--num_batches", type=int, default=6)
    parser.add_argument("--num_intra_threads", type=int, default=0)
    parser.add_argument("--num_inter_threads", type=int, default=0)
    args, _ = parser.parse_known_args()

    tf.config.threading.set_intra_op_parallelism_threads(args.num_intra_threads)
    tf.config.threading.set_inter_op_parallelism_threads(args.num_inter_threads)
    hvd.init()
    model = tf.keras.applications.ResNet50(
        weights=None, input_shape=(SIDE, SIDE, 3), classes=CLASSES
    )
    optimizer = tf.keras.optimizers.legacy.SGD(0.001, momentum=0.9)
    hvd.broadcast_variables(model.variables, root_rank=0)

    def train_step() -> tf.Tensor:
        # A batch that never changed would drive the gradients into slow denormal numbers.
        images = tf.random.normal((args.batch_size, SIDE, SIDE, 3))
        labels = tf.random.uniform((args.batch_size,), maxval=CLASSES, dtype=tf.int32)
        with tf.GradientTape() as tape:
            losses = tf.keras.losses.sparse_categorical_crossentropy(
                labels, model(images, training=True)
            )
        weights = model.trainable_variables
        gradients = hvd.DistributedGradientTape(tape).gradient(losses, weights)
        optimizer.apply_gradients(zip(gradients, weights))  # noqa: B905 (it runs on Python 3.9 too)
        return tf.reduce_mean(losses)

    compiled_step = tf.function(train_step)
    compiled_step()
    began = time.monotonic()
    for _ in range(args.num_batches):
        compiled_step().numpy()
    images = args.num_batches * args.batch_size * hvd.size()
    print(f"rank {hvd.rank()} of {hvd.size()}")
    print(f"total images/sec: {images / (time.monotonic() - began):.2f}")


if __name__ == "__main__":
    main()
