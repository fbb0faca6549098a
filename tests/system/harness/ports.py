"""Ports for tests that must name one. Neither rankrun nor the kernel chooses from this range."""

import itertools
import os
import random

WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
WORKER_COUNT = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
# Each pytest worker has its own ports, and uses one again only after all the others.
OWN_PORTS = range(30000 + WORKER, 32700, WORKER_COUNT)
PORTS = itertools.cycle(random.sample(OWN_PORTS, len(OWN_PORTS)))


def choose_port():
    return next(PORTS)
