"""The promises about signals and leftovers hold for each command that starts agents."""

import signal

import pytest
from harness import wait_for

# It keeps each command busy on both hosts until the test lets it go on.
PAUSE = 'touch "$TEST_SITE/busy-$(hostname)"; until [ -e "$TEST_SITE/go" ]; do sleep 0.02; done'
COMMANDS = {
    "run": ["run", "--setup", PAUSE, "true"],
    "plan": ["plan", "--setup", PAUSE, "true"],
    "exec": ["exec", "sh", "-c", PAUSE],
    "check": ["check", "--setup", PAUSE],
    "sync": ["sync", "~/project"],
    "run --sync": ["run", "--sync", "~/project", "true"],
    "bench": ["bench", "--repeat", 1, "--metric", r"rate (\d+)", "--skip", 0]
    + ["sh", "-c", f"{PAUSE}; echo rate 5"],
}
# These start their agents as run does.
LIKE_RUN = ["plan", "run --sync"]


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.full] * (name in LIKE_RUN)) for name in COMMANDS]
)
def start(request, own):
    """Starts the command, and returns once it is busy on both hosts."""
    own.go_home()
    own.lab.sh("trainer@head", "mkdir ~/project; echo text >~/project/file")
    own.write(
        "bin/rsync",
        f'#!/bin/sh\n[ "$1" != --server ] || {{ {PAUSE}; }}\nexec /usr/bin/rsync "$@"\n',
    )
    for node in ("node1", "node2"):
        path = f"export PATH={own.directory}/bin:$PATH\n"
        own.lab.write_home(node, ".bashrc", (own.lab.home(node) / ".bashrc").read_text() + path)
    verb, *words = COMMANDS[request.param]

    def start(*options):
        job = own.start(verb, "-H", "node[1-2]", *options, *words)
        wait_for(lambda: len(list(own.directory.glob("busy-*"))) == 2 or not job.is_running())
        assert job.is_running(), job.err
        return job

    return start


def test_ctrl_z_outlasts_the_timeouts(own, start):
    job = start("--lost-timeout", 2).suspend()
    own.lab.sh("node1", "sleep 3")
    job.resume()
    own.write("go", "")
    job.wait(0).assert_nothing_left()


def test_a_stop_leaves_nothing(start):
    start().signal(signal.SIGINT).wait(130).assert_nothing_left()


def test_nor_does_sigkill(start):
    start("--grace", 1).signal(signal.SIGKILL).wait_until_nothing_left()


WAITS_FOR_USR1 = """
import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("heard")))
open("up", "w").close()
time.sleep(600)
"""
SLOW = "touch busy; exec sleep 600"


@pytest.fixture(params=["mpirun --version", "--setup here"])
def slow_start(request, here):
    """Options and variables with which the controller waits for a program of the site's."""
    here.write("bin/mpirun", f"#!/bin/sh\n{SLOW}\n")
    if request.param == "mpirun --version":
        return ["--mpi", "-n", 2], {"PATH": f"{here.directory}/bin:/usr/bin:/bin"}
    for name in ("bash", "touch", "sleep"):
        (here.directory / "bin" / name).symlink_to(f"/usr/bin/{name}")
    return ["-H", "node1", "--setup", f"({SLOW})"], {"PATH": here.directory / "bin"}


def test_ctrl_c_is_heard_while_the_controller_waits_for_a_program(here, slow_start):
    options, env = slow_start
    job = here.start(*options, "/bin/true", env=env)
    wait_for((here.directory / "busy").exists)
    job.signal(signal.SIGINT).wait(130).wait_until_nothing_left()


def test_and_so_is_the_start_timeout(here, slow_start):
    options, env = slow_start
    job = here.run(*options, "--start-timeout", 2, "/bin/true", env=env, status=125)
    assert "after 2s (--start-timeout)" in job.err
    job.wait_until_nothing_left()


def test_exec_passes_a_user_signal_on(remote):
    job = remote.start("exec", "-H", "node1", "python3", "-c", WAITS_FOR_USR1)
    wait_for((remote.directory / "up").exists)
    job.signal(signal.SIGUSR1)
    assert "heard" in job.wait().out
