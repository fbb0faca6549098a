"""A small SegNet under Horovod, which learns to find bright rectangles in noise."""

import argparse

import horovod.tensorflow.keras as hvd
import numpy as np
from tensorflow import keras

SIDE = 32


def make_data(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    masks = np.zeros((count, SIDE, SIDE), dtype="int32")
    for mask in masks:
        top, left = random.integers(SIDE // 2, size=2)
        mask[top : top + 12, left : left + 12] = 1
    images = masks[..., None] + random.normal(scale=0.7, size=(count, SIDE, SIDE, 3))
    return images.astype("float32"), masks


def make_model(classes: int) -> keras.Model:
    def block(filters: int) -> list[keras.layers.Layer]:
        return [
            keras.layers.Conv2D(filters, 3, padding="same"),
            keras.layers.BatchNormalization(),
            keras.layers.ReLU(),
        ]

    encoder = [*block(8), keras.layers.MaxPool2D(), *block(16), keras.layers.MaxPool2D()]
    decoder = [keras.layers.UpSampling2D(), *block(16), keras.layers.UpSampling2D(), *block(8)]
    head = keras.layers.Conv2D(classes, 1, activation="softmax")
    return keras.Sequential([keras.Input((SIDE, SIDE, 3)), *encoder, *decoder, head])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--epoch", type=int, default=6)
    parser.add_argument("--n_classes", type=int, default=2)
    parser.add_argument("--data_type", choices=["bf16", "fp32"], help="as in the real program")
    parser.add_argument("--train_engine", choices=["cpu"], required=True, help="likewise")
    parser.add_argument("--loss_type", choices=["2"], required=True, help="likewise, on CPUs")
    args, _ = parser.parse_known_args()

    hvd.init()
    model = make_model(args.n_classes)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.legacy.Adam(0.01))
    model.compile(optimizer, "sparse_categorical_crossentropy")
    model.fit(
        *make_data(128, hvd.rank()),
        batch_size=args.batch_size,
        epochs=args.epoch,
        callbacks=[hvd.callbacks.BroadcastGlobalVariablesCallback(0)],
        verbose=2 if hvd.rank() == 0 else 0,
    )


if __name__ == "__main__":
    main()
