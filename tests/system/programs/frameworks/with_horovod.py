import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
weights = tf.Variable(tf.ones((4, 4)))
for _ in range(3):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.random.normal((8, 4)) @ weights))
    weights.assign_sub(0.1 * hvd.DistributedGradientTape(tape).gradient(loss, [weights])[0])
print(f"world {hvd.size()} weights {weights.numpy().sum()}")
