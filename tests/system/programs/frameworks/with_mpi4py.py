import numpy
from mpi4py.MPI import COMM_WORLD

weights = numpy.ones((4, 4))
for _ in range(3):
    batch = numpy.random.randn(8, 4)
    weights -= 0.01 * COMM_WORLD.allreduce(batch.T @ batch @ weights)
print(f"world {COMM_WORLD.size} weights {weights.sum()}")
