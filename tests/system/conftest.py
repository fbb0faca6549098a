import contextlib
import os
import signal

import pytest
from harness import IS_FULL
from harness import lab as lab_module
from harness.engines import ENGINES
from harness.site import Site
from harness.terminal import Terminal

ALWAYS_TESTED = ["local", "ssh", "slurm"]
# These also run with --preload.
PROMISES = [
    f"test_{name}.py"
    for name in (
        "same_job",
        "nothing_left",
        "signals",
        "output",
        "resilience",
        "secrets",
        "binding",
        "hangs",
        "restarts",
        "verdict",
    )
]


def pytest_configure():
    """Under nohup, rankrun would rightly ignore the SIGHUP that tests send it."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_generate_tests(metafunc):
    if "site" in metafunc.fixturenames:
        names = list(ENGINES if IS_FULL else ALWAYS_TESTED)
        if not IS_FULL and metafunc.definition.get_closest_marker("launchers"):
            names += ["openmpi4", "mpich"]
        if not IS_FULL and metafunc.definition.get_closest_marker("heavy"):
            names = ["slurm"]
        names = [name for name in names if not ENGINES[name].preloads]
        is_promise = metafunc.definition.path.name in PROMISES
        if is_promise and not metafunc.definition.get_closest_marker("shows_command"):
            names += ["preload", "preload-slurm"] if IS_FULL else ["preload"]
        metafunc.parametrize("site", names, indirect=True)


def is_quick(item):
    """It needs no cluster of its own and no framework, and one file stands for the engines."""
    if {"own", "four", "slurm_with", "remote"} & set(item.fixturenames):
        return False
    if "site" in item.fixturenames and item.callspec.params["site"] != "local":
        return item.path.name == "test_same_job.py"
    in_python = ("import_plan", "preload_results", "stalls", "training", "worlds")
    return item.path.stem.removeprefix("test_") not in in_python


def is_local_promise(item):
    on_site = item.callspec.params["site"] if "site" in item.fixturenames else "local"
    return is_quick(item) and on_site == "local" and item.path.name in PROMISES


PARTS = {
    "quick": is_quick,
    "local-promises": is_local_promise,
    "rest": lambda item: not is_quick(item) or is_local_promise(item),
    # The emulated machines lack the sanitizers' libraries.
    "not-emulated": lambda item: "machines" not in item.fixturenames,
}


def pytest_collection_modifyitems(items):
    if part := os.environ.get("TEST_PART"):
        items[:] = filter(PARTS[part], items)
    items[:] = [item for item in items if IS_FULL or not item.get_closest_marker("full")]


@contextlib.contextmanager
def running_lab(nodes, *options):
    if reason := lab_module.why_unavailable():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    lab = lab_module.Lab(nodes)
    try:
        lab.cluster("up", nodes, *options)
        yield lab
    finally:
        lab.cluster("down")


@pytest.fixture(scope="session")
def shared_lab():
    with running_lab(3, "--slurm") as lab:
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
    shared_lab.empty_queue()


@pytest.fixture
def own(request):
    """A cluster that the test may wreck. Parametrize it indirectly for another size."""
    with running_lab(getattr(request, "param", 3)) as lab, contextlib.closing(Site(lab)) as site:
        yield site


@pytest.fixture
def four():
    """A cluster of four nodes that the test may wreck."""
    with running_lab(4) as lab, contextlib.closing(Site(lab)) as site:
        yield site


@pytest.fixture
def slurm_with():
    """Makes a Slurm cluster that the test may wreck, with these lines in its slurm.conf."""
    with contextlib.ExitStack() as stack:

        def make(*settings):
            lab = stack.enter_context(running_lab(3, "--slurm", *settings))
            return stack.enter_context(contextlib.closing(Site(lab)))

        yield make


@pytest.fixture
def own_slurm(slurm_with):
    return slurm_with()


@pytest.fixture
def site(request):
    """Runs the test once on each engine."""
    lab = None if ENGINES[request.param].name == "local" else request.getfixturevalue("shared_lab")
    with contextlib.closing(Site(lab, request.param)) as site:
        yield site


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as terminal:
        yield terminal
