import jax
import jax.numpy as jnp
from jax.experimental import multihost_utils

# Named, so that it can never go on to ask a cloud's metadata address.
jax.distributed.initialize(cluster_detection_method="slurm")
weights = jnp.ones((4, 4))
batch = jax.random.normal(jax.random.key(jax.process_index()), (8, 4))
for _ in range(3):
    gradient = jax.grad(lambda each: jnp.square(batch @ each).mean())(weights)
    weights -= 0.1 * multihost_utils.process_allgather(gradient).mean(axis=0)
print(f"world {jax.process_count()} weights {weights.sum()}")
