"""Fits a small Keras model under Horovod, and prints each rank's loss and weights."""

import horovod.tensorflow.keras as hvd
import numpy as np
import tensorflow as tf

hvd.init()
inputs = np.random.default_rng(hvd.rank()).normal(size=(256, 4))
targets = inputs @ np.arange(4.0)
model = tf.keras.Sequential([tf.keras.layers.Dense(1)])
model.compile(hvd.DistributedOptimizer(tf.keras.optimizers.legacy.SGD(0.05)), "mse")
callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0)]
losses = model.fit(inputs, targets, epochs=8, callbacks=callbacks, verbose=0).history["loss"]
print(hvd.rank(), hvd.size(), losses[0], losses[-1], model.get_weights()[0].sum())
