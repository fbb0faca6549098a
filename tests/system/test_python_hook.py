"""What the Python hook reports, and that a program cannot tell that the hook is there."""

import json
import signal
import subprocess

import pytest
from harness import TOOLS, wait_for
from harness.engines import APPTAINER
from harness.programs import build_image

# Nothing that this rank prints tells of its exception.
LINGERING = """
    import os, sys, threading, time
    def wait(name):
        while not os.path.exists(name): time.sleep(0.01)
    def linger():
        threading.main_thread().join(); print("lingering", flush=True); time.sleep(600)
    if os.environ["RANK"] == "1":
        print("connected", flush=True); wait("raise")
        sys.stderr = open(os.devnull, "w")
        threading.Thread(target=linger).start()
        try:
            {}["label"]
        except KeyError as error:
            raise ValueError("bad batch") from error
    wait("exit")
    print("fatal: some library has lost its partner", file=sys.stderr)
    os._exit(7)
"""

SURROUNDINGS = """
    import json, os, signal, subprocess, sys
    print(json.dumps({
        "path": sys.path,
        "variable": os.environ.get("PYTHONPATH"),
        "child": subprocess.getoutput("env | grep -c /proc/"),
        "threads": len(os.listdir("/proc/self/task")),
        "customized": getattr(sys.modules.get("sitecustomize"), "__file__", None),
        "modules": [name for name in sys.modules if "rankrun" in name],
        "signals": [int(signal.getsignal(number)) for number in (signal.SIGWINCH, signal.SIGURG)],
        "excepthook": sys.excepthook is sys.__excepthook__,
    }))
"""


def find_cause_of_lingering(site, *command):
    """Rank 0 exits only once the controller has heard of rank 1's exception.

    By the first line the agent has accepted the hook's connection. So the hook's report reaches
    the controller no later than the second line.
    """
    site.write("train.py", LINGERING)
    job = site.start(*site.ranks(2), *command)
    for line, gate in ("connected", "raise"), ("lingering", "exit"):
        job.wait_for_output(line)
        site.write(gate, "")
    return job.wait(7).record["cause"]


def assert_lingering_rank_is_named(site, *command):
    cause = find_cause_of_lingering(site, *command)
    assert (cause["rank"], cause["exception"], cause["guess"]) == (1, "ValueError", False)
    assert {"KeyError: 'label'", "ValueError: bad batch"} <= set(cause["last_lines"])
    assert any(line.endswith("train.py:13 in <module>") for line in cause["last_lines"])


def show_stacks(site):
    """The record, by which ps finds the run, is written in the background."""
    wait_for((site.directory / "run/run.json").exists, "the record")
    return site.run("ps", "--stacks", "run").out


def assert_surroundings_are_the_same(site, *command, env=None):
    site.write("show.py", SURROUNDINGS)
    hooked, plain = (
        json.loads(site.run(*options, *command, env=env).out)
        for options in ((), ["--no-python-hook"])
    )
    assert hooked == plain
    return hooked


def test_a_culprit_that_lingers_is_named_with_its_chain(site):
    assert_lingering_rank_is_named(site, "train.py")


@pytest.mark.parametrize(
    "command",
    [
        ["--preload", "json", "train.py"],
        ["env", "A=1", "python3", "-m", "train"],
        ["sh", "-c", "python3 -c pass; PYTHONPATH=$PYTHONPATH:/lib python3 train.py; exit $?"],
    ],
)
def test_the_hook_is_there_however_python_is_started(here, command):
    assert_lingering_rank_is_named(here, *command)


def test_a_python_whose_failure_a_script_tolerates_is_no_cause(here):
    here.write(
        "train.py",
        """
        import os, time
        open(os.environ["RANK"], "w").close()
        while os.environ["RANK"] == "0" or not os.path.exists("0"):
            time.sleep(0.01)
        raise ValueError
    """,
    )
    probe = "python3 -c 'import absent' 2>/dev/null || true"
    job = here.run("-n", 2, "sh", "-c", f"{probe}; exec python3 train.py", status=1)
    assert (job.record["cause"]["rank"], job.record["cause"]["exception"]) == (1, "ValueError")
    assert here.run("sh", "-c", probe).err == ""


def test_an_exception_that_is_raised_out_of_its_group_ends_the_rank(here):
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
        try:
            raise ExceptionGroup("tasks", [ValueError("bad batch")])
        except ExceptionGroup as group:
            raise group.exceptions[0]
    """
    here.write("train.py", program)
    assert here.run("train.py", status=1).record["cause"]["exception"] == "ValueError"


def test_a_secret_in_a_stack_is_masked(here):
    here.write("abcdefgh12345678/train.py", "import time; print('up'); time.sleep(600)")
    options = ["--run-dir", "run", "-e", "HF_TOKEN=abcdefgh12345678"]
    here.start(*options, "abcdefgh12345678/train.py").wait_for_output("up")
    shown = show_stacks(here)
    assert "***/train.py:1" in shown
    assert "abcdefgh" not in shown


def test_without_the_hook_only_the_output_counts(here):
    assert find_cause_of_lingering(here, "--no-python-hook", "train.py")["rank"] == 0


@pytest.mark.parametrize("python_path", [None, "", "own", ":own"])
@pytest.mark.parametrize(
    "command",
    [
        ["show.py"],
        ["python3", "-I", "show.py"],
        ["sh", "-c", "PYTHONPATH=$PYTHONPATH:/lib python3 show.py"],
        ["sh", "-c", "PYTHONPATH=${PYTHONPATH:-/lib} python3 show.py"],
        ["sh", "-c", "PYTHONPATH=/lib${PYTHONPATH:+:$PYTHONPATH} python3 show.py"],
    ],
)
def test_the_program_sees_its_own_surroundings(here, command, python_path):
    here.write("own/sitecustomize.py", "")
    env = {} if python_path is None else {"PYTHONPATH": python_path}
    seen = assert_surroundings_are_the_same(here, *command, env=env)
    assert seen["threads"] == 1
    if python_path and "-I" not in command:
        assert seen["customized"].endswith("own/sitecustomize.py")


def test_a_compiled_program_gets_no_variable(here):
    assert "PYTHONPATH" not in here.run("printenv").out


def test_children_are_not_taken_for_the_rank(here):
    here.write(
        "train.py",
        """
        import os, subprocess, sys
        sys.stderr = open(os.devnull, "w")
        subprocess.run([sys.executable, "-c", "1 / 0"], stderr=sys.stderr)
        if os.fork() == 0:
            raise KeyError
        os.wait()
        sys.exit(3)
    """,
    )
    assert here.run("train.py", status=3).record["cause"]["exception"] is None


def test_a_program_that_reuses_the_hooks_descriptor_keeps_its_file(here):
    here.write(
        "train.py",
        """
        import os
        os.closerange(3, 64)
        files = [open(f"kept-{number}", "w") for number in range(10)]
        raise ValueError
    """,
    )
    assert here.run("train.py", status=1).record["cause"]["exception"] == "ValueError"
    assert [path.read_text() for path in here.directory.glob("kept-*")] == [""] * 10


def test_a_private_interface_that_has_changed_harms_nothing(here):
    here.write(
        "torch/distributed/distributed_c10d.py",
        "def _new_process_group_helper(size): return size + 1",
    )
    here.write("accelerate/state.py", "")
    here.write("torch/__init__.py", "")
    here.write("accelerate/__init__.py", "")
    here.write(
        "train.py",
        """
        import accelerate.state, torch.distributed.distributed_c10d as c10d
        print(c10d._new_process_group_helper(2))
    """,
    )
    job = here.run("train.py")
    assert (job.out, job.err) == ("3\n", "")


def test_a_traceback_is_printed_as_without_the_hook(here):
    here.write("torch/__init__.py", "")
    here.write(
        "torch/distributed/distributed_c10d.py", "def _new_process_group_helper(size): 1 / 0"
    )
    here.write(
        "train.py",
        "import torch.distributed.distributed_c10d as c10d; c10d._new_process_group_helper(2)",
    )
    hooked, plain = (
        here.run(*options, "train.py", status=1).log(0) for options in ((), ["--no-python-hook"])
    )
    assert hooked == plain
    assert b"ZeroDivisionError" in hooked


def test_a_rank_may_end_while_it_is_asked_for_its_stack(here):
    """Both ranks hold the GIL. The signal that forces a dump ends only rank 0's wait."""
    program = """
        import ctypes, os
        libc = ctypes.PyDLL(None)
        libc.write(1, b"up\\n", 3)
        if os.environ["RANK"] == "0":
            libc.pause()
            libc._exit(0)
        libc.read(os.pipe()[0], ctypes.create_string_buffer(1), 1)
    """
    job = here.start("-n", 2, "--run-dir", "run", here.write("train.py", program))
    job.wait_for_output("up", 2)
    wait_for(lambda: "train.py:7 in <module>" in show_stacks(here))
    job.signal(signal.SIGTERM).wait(143)


def test_ps_shows_stacks_and_the_job_goes_on(here):
    here.write(
        "train.py",
        """
        import os, time
        def fetch():
            while not os.path.exists("finish"): time.sleep(0.01)
        print("up"); fetch()
    """,
    )
    job = here.start("-n", 2, "--run-dir", "run", "train.py").wait_for_output("up", 2)
    assert "train.py:4 in <module>" in show_stacks(here)
    here.write("finish", "")
    job.wait(0)


def test_in_a_container(here):
    mounts = ["--mount", TOOLS / "frameworks", "--prepend", f"PATH={TOOLS}/frameworks/bin"]
    inside = [*APPTAINER, "--container", build_image(here), *mounts]
    assert_lingering_rank_is_named(here, *inside, "train.py")
    assert_surroundings_are_the_same(here, *inside, "-e", "PYTHONPATH=/own", "show.py")


@pytest.mark.full
@pytest.mark.parametrize("way", ["oldest", "newest", "venv", "uv", "conda"])
def test_in_environments_as_people_have_them(here, way):
    oldest, newest = (TOOLS / f"{age}-python" for age in ("oldest", "newest"))
    subprocess.run(
        [newest / "bin/python", "-m", "venv", "--without-pip", here.directory / ".venv"], check=True
    )
    command = {
        "oldest": ["--venv", oldest],
        "newest": ["--venv", newest],
        "venv": ["--venv", ".venv"],
        "uv": [oldest / "bin/uv", "run", "--offline", "python"],
        "conda": [newest / "bin/conda", "run", "--no-capture-output", "-p", oldest, "python"],
    }[way]
    assert_lingering_rank_is_named(here, *command, "train.py")
    assert_surroundings_are_the_same(here, *command, "show.py")
