import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    model = tf.keras.Sequential([tf.keras.layers.Dense(4, input_shape=(4,))])
    model.compile("sgd", "mse")
data = tf.data.Dataset.from_tensor_slices((tf.random.normal((16, 4)), tf.zeros((16, 4))))
model.fit(data.batch(4), verbose=0)
print(f"world {strategy.num_replicas_in_sync} weights {model.get_weights()[0].sum()}")
