import contextlib
import os

import pytest
from harness import HAS_GPU
from harness import lab as lab_module
from harness.site import Site
from harness.terminal import Terminal

collect_ignore = [] if HAS_GPU else ["test_gpu.py"]


@contextlib.contextmanager
def running_lab(nodes):
    if reason := lab_module.why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    lab = lab_module.Lab(nodes)
    try:
        lab.cluster("up", nodes)
        yield lab
    finally:
        lab.cluster("down")


@pytest.fixture(scope="session")
def shared_lab():
    with running_lab(3) as lab:
        yield lab


@pytest.fixture
def here():
    with contextlib.closing(Site()) as site:
        yield site


@pytest.fixture
def remote(shared_lab):
    """For tests that leave the hosts as they found them."""
    with contextlib.closing(Site(shared_lab)) as site:
        yield site


@pytest.fixture
def own(request):
    """A cluster that the test may wreck. Parametrize it indirectly for another size."""
    with running_lab(getattr(request, "param", 3)) as lab, contextlib.closing(Site(lab)) as site:
        yield site


@pytest.fixture(params=["local", "ssh"])
def site(request):
    """Runs the test once on each engine."""
    return request.getfixturevalue("here" if request.param == "local" else "remote")


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as terminal:
        yield terminal
