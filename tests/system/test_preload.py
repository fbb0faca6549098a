"""--preload. The promises are checked under it by the engines "preload" and "preload-slurm"."""

import ast
import gzip
import json
import os
import re
import shutil
import signal

import pytest
from harness import REPO, TOOLS, wait_for
from harness.engines import APPTAINER, PY_SPY
from harness.programs import build_image

TORCH = ["--venv", TOOLS / "torch"]
# Leaves a line in the file "imports" at each import. rankrun would notice a kept os.getpid().
COUNTED = "import os\nwith open('imports', 'a') as file: file.write('x\\n')\n"
COUNTED += "pid = int(os.readlink('/proc/self'))\n"
IS_FORKED = "import heavy, os\nprint('forked', heavy.pid != os.getpid())\n"
PORTRAIT = """
    import faulthandler, inspect, json, os, resource, signal, subprocess, sys, heavy
    status = dict(line.split(":\\t", 1) for line in open("/proc/self/status") if ":\\t" in line)
    varying = ("MASTER_PORT", "RUN_ID", "TEST_JOB", "XDG_STATE_HOME")
    print(json.dumps({
        "forked": heavy.pid != os.getpid(),
        "main": [__name__, __file__, str(__spec__ and __spec__.name), type(__loader__).__name__],
        "argv": [sys.argv, sys.orig_argv, open("/proc/self/cmdline").read()],
        "path": [sys.path, sys.executable, sys.prefix, str(sys.flags), os.getcwd()],
        "hook": str(sys.modules.get("sitecustomize")),
        "stack": [frame.function for frame in inspect.stack()],
        "env": sorted(item for item in os.environ.items() if not item[0].endswith(varying)),
        "childs_rank": subprocess.getoutput("echo $RANK"),
        "streams": [
            (each.encoding, each.errors, each.write_through, each.isatty(), each.fileno())
            for each in (sys.stdin, sys.stdout, sys.stderr)
        ] + [sys.stdout.seekable(), sys.stdin.read()],
        "fds": os.listdir("/proc/self/fd"),
        "status": [status[name] for name in ("SigBlk", "SigIgn", "Cpus_allowed", "Umask")],
        "handlers": [str(signal.getsignal(number)) for number in (2, 13, 15, 17)],
        "limits": resource.getrlimit(resource.RLIMIT_NOFILE),
        "leads": [os.getsid(0) == os.getpid(), open(f"/proc/{os.getppid()}/comm").read()],
        "faulthandler": faulthandler.is_enabled(),
    }))
"""


def count_imports(site):
    return len((site.directory / "imports").read_text().split())


def preloading(site, module="", program=IS_FORKED):
    site.write("heavy.py", COUNTED + module)
    site.write("train.py", program)
    return "--preload", "heavy"


@pytest.mark.parametrize(
    "command",
    [
        ["code/train.py", "a b", "-E"],
        ["-m", "train", "--", "-I"],
        ["python3", "-X", "faulthandler", "-sWignore", "code/train.py"],
        ["--venv", TOOLS / "py-spy", "-e", "LANG=C.UTF-8", "code/train.py"],
        ["--setup", "umask 027; ulimit -n 900", "code/tool", ""],
    ],
    ids=["script", "module", "flags", "venv", "shebang"],
)
def test_the_program_cannot_tell(here, command):
    for directory in ("code", "."):
        here.write(f"{directory}/heavy.py", COUNTED)
        text = here.write(f"{directory}/train.py", PORTRAIT).read_text()
    here.write("code/tool", "#!/usr/bin/env python3\n" + text)
    plain, forked = (
        [json.loads(line[4:]) for line in here.run("-n", 2, *options, *command).lines]
        for options in ([], ["--preload", "heavy"])
    )
    assert [portrait.pop("forked") for portrait in plain + forked] == [False, False, True, True]
    for one, other in zip(forked, plain, strict=True):
        assert one == other


def test_the_users_own_path_and_hook_are_kept(here):
    here.write("lib/sitecustomize.py", "print('hook')")
    options = preloading(here, program=IS_FORKED + "print(os.environ['PYTHONPATH'])")
    job = here.run(*options, "train.py", env={"PYTHONPATH": "lib"})
    assert job.out == "hook\nforked True\nlib\n"


@pytest.mark.parametrize(
    "ending",
    ["def f(): raise ValueError('x')\nf()", "exit(7)", "exit('why')", "def (", "import nope"],
)
def test_it_ends_as_it_would_have(here, ending):
    # One write, or a part of the traceback might come between the word and its newline in the log.
    module = "import atexit; atexit.register(print, 'bye\\n', end='')"
    options = preloading(here, module, "import heavy\n" + ending)
    status = 7 if "7" in ending else 1
    plain, forked = (here.run(*each, "train.py", status=status) for each in ([], options))
    assert forked.record["cause"]["message"] == plain.record["cause"]["message"]
    assert forked.log(0).replace(b"bye\n", b"") == plain.log(0).replace(b"bye\n", b"")
    assert forked.out == "bye\n"


def test_each_host_imports_once_for_all_ranks_and_attempts(site):
    if site.engine.has_mpi:
        assert "does not go with MPI" in site.refuse(*site.ranks(2), *preloading(site), "train.py")
        return
    program = """
        import heavy, os, sys, time
        attempt = os.environ["RANKRUN_ATTEMPT"]
        print(attempt, os.environ["RANK"], heavy.pid != os.getpid())
        open(f"up-{attempt}-{os.environ['RANK']}", "w").close()
        while not all(os.path.exists(f"up-{attempt}-{rank}") for rank in range(4)):
            time.sleep(0.01)
        sys.exit(attempt != "2")
    """
    options = [*preloading(site, "print('importing')", program), "--bind", "none", "--threads", 1]
    job = site.run(*site.ranks(4), *options, "--restarts", 2, "--restart-delay", 0, "train.py")
    assert job.log(3).decode() == "".join(f"{each} 3 True\n" for each in range(3))
    assert count_imports(site) == job.out.count("importing") == (2 if site.lab else 1)
    job.assert_nothing_left()


@pytest.mark.parametrize(
    ("module", "setting", "imports", "shown"),
    [
        ("seen = 'x'", "a${rank}", 1, "x a{rank}"),
        ("seen = os.getenv('RANK')", "a", 4, "{rank} a"),
        ("seen = dict(os.environ)['LOCAL_RANK']", "a", 4, "{rank} a"),
        ("seen = os.environb[b'RANK'].decode()", "a", 4, "{rank} a"),
        ("seen = os.getenv('HALF')", "a\nenv: {HALF: '${rank / 2}'}", 2, "{half} a"),
    ],
)
def test_ranks_share_a_parent_unless_it_would_matter(here, module, setting, imports, shown):
    preloading(here, module, "import heavy, sys; print(heavy.seen, sys.argv[1])")
    here.write("job.yaml", f"preload: heavy\nbind: none\ncommand: train.py {setting}")
    job = here.run("-f", "job.yaml", "-n", 4)
    assert job.lines == [
        f"[{rank}] " + shown.format(rank=rank, half=rank // 2) for rank in range(4)
    ]
    assert count_imports(here) == imports
    assert job.err.count("imports again for each value of") == (imports == 4)


@pytest.mark.parametrize(
    ("module", "flags", "reason"),
    [
        (
            "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
            [],
            "threads",
        ),
        ("import socket; kept = socket.socket()", [], "keep a socket open"),
        ("kept = open('train.py')", [], "train.py open"),
        ("import multiprocessing; kept = multiprocessing.Lock()", [], "a lock"),
        ("import subprocess; kept = subprocess.Popen(['sleep', '600'])", [], "started a process"),
        ("import signal; signal.alarm(600)", [], "an alarm"),
        ("import __main__; __main__.__file__", [], "cannot import heavy: AttributeError"),
        ("", ["-E"], "-E, -I or -S"),
        ("", ["-X", "dev", "-uS"], "-E, -I or -S"),
        ("os.path.exists('once') or (open('once', 'w'), os.abort())", [], "SIGABRT"),
    ],
)
def test_where_forking_is_unsafe_it_says_so_and_starts_plainly(here, module, flags, reason):
    options = preloading(here, module)
    job = here.run("-n", 2, "--bind", "none", *options, "python3", *flags, "train.py")
    assert job.lines == ["[0] forked False", "[1] forked False"]
    (warning,) = (line for line in job.err.splitlines() if "ranks start plainly" in line)
    assert reason in warning
    job.assert_nothing_left()


def test_python_3_6_gets_as_far_as_saying_that_it_is_too_old():
    starter = (REPO / "src/agent/python/starter.py").read_text()
    ast.parse(starter, feature_version=(3, 6))
    assert "__future__" not in starter


def test_an_open_device_is_named(here):
    """/dev/null stands in for the driver's file, in a /dev of the test's own."""
    script = (
        "touch null; mount --bind /dev/null null; mount -t tmpfs none /dev; cd /dev;"
        ' touch null nvidiactl; mount --bind "$OLDPWD/null" null; cd "$OLDPWD"; exec "$@"'
    )
    options = preloading(here, "kept = open('/dev/nvidiactl')")
    job = here.run(*options, "train.py", wrapper=["unshare", "-rm", "sh", "-ec", script, "-"])
    assert "have initialised a device (/dev/nvidiactl)" in job.err
    assert job.out == "forked False\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--preload json true", "is for Python programs, and true is not"),
        ("--preload json ./wrapper", "is for Python programs"),
        ("--preload json --mpi train.py", "does not go with MPI"),
        ("--preload json, train.py", "as 'import' names them"),
        ("--preload a;b train.py", "as 'import' names them"),
        ("--preload model.py train.py", "as 'import' names them"),
    ],
)
def test_what_it_cannot_serve_is_refused(here, arguments, words):
    preloading(here)
    here.write("wrapper", "#!/bin/sh\nexec python3 train.py\n")
    assert words in here.refuse(*arguments.split())


def test_a_module_that_is_missing_starts_no_program(here):
    job = here.run("-n", 2, *preloading(here), "--preload", "json, tourch", "train.py", status=125)
    assert "cannot import tourch: ModuleNotFoundError" in job.err
    assert (job.out, job.record["cause"]["kind"]) == ("", "start")
    job.assert_nothing_left()


@pytest.mark.parametrize("module", ["1 / 0", "import nope", "exit(2)"])
def test_a_module_that_fails_does_so_as_it_would_have(here, module):
    options, status = preloading(here, module), 2 if "exit" in module else 1
    plain, forked = (here.run(*each, "train.py", status=status) for each in ([], options))
    assert forked.log(0) == plain.log(0)
    assert "start plainly: cannot import heavy" in forked.err


@pytest.mark.parametrize(
    ("module", "program"),
    [
        ("import logging; logging.basicConfig(filename='/dev/stdout')", "logging.error(rank)"),
        ("sys.stdout = os.fdopen(os.dup(1), 'w', 1)", "print(rank)"),
        ("sys.stdout = open(1, 'w', closefd=False)", "sys.stdout.reconfigure(encoding='ascii')"),
        ("os.dup2(1, 2)", "print(rank, file=sys.stderr)"),
        ("os.dup2(os.open('/dev/null', os.O_WRONLY), 1)", "print(rank)"),
        ("sys.path.insert(0, 'lib')", "print(sys.path, sys.getprofile())"),
        ("os.chdir('/')", "print(sys.path, os.getcwd())"),
        ("os.environ['LOCAL_RANK'] = '0'", "print(rank, os.environ['LOCAL_RANK'])"),
    ],
)
def test_what_an_import_changes_holds_in_every_rank(here, module, program):
    start = "from heavy import *\nrank = os.environ['RANK']\n"
    options = preloading(here, f"import sys\n{module}", start + program)
    common = ["-n", 2, "--bind", "none", "-m", "train"]
    forked = here.run(*options, *common)
    assert count_imports(here) == 1
    assert forked.lines == here.run(*common).lines


def test_a_file_that_a_module_holds_is_flushed_at_exit(here):
    module = "def log(text):\n    global kept\n    kept = open('log', 'w')\n    kept.write(text)"
    here.run(*preloading(here, module, "import heavy; heavy.log('result')"), "train.py")
    assert (here.directory / "log").read_text() == "result"


def test_what_an_import_prints_is_seen_at_once_and_a_notice_is_kept(here):
    module = (
        "import signal, time\nsignal.signal(signal.SIGUSR1, lambda *_: print('noticed'))\n"
        "signal.signal(signal.SIGUSR2, lambda *_: os.write(1, b'noticed\\n'))\n"
        "print('importing')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    )
    # A signal that comes just before a sleep is handled only after that sleep.
    program = "import time\nwhile True: time.sleep(0.01)"
    job = here.start("-n", 2, "--bind", "none", *preloading(here, module, program), "train.py")
    job.wait_for_output("importing").signal(signal.SIGUSR1).signal(signal.SIGUSR2)
    here.write("go", "")
    job.wait_for_output("noticed", 4).signal(signal.SIGTERM).wait(143)


@pytest.mark.parametrize(
    ("module", "kinds"),
    [
        ("kept = random.getstate(); random.seed(0); random.setstate(kept)", 2),
        ("random.seed(1); random.seed()", 2),
        ("random.setstate(random.Random(1).getstate())", 1),
        ("random.seed(1); kept = random.getstate(); random.seed(); random.setstate(kept)", 1),
        ("from numpy import random; r = random; k = r.get_state(); r.seed(0); r.set_state(k)", 2),
        (
            "import torch; torch.manual_seed(1 << 44); random.random = lambda: torch.rand(1)",
            1,
        ),
    ],
)
def test_ranks_draw_alike_only_if_they_would_have(here, module, kinds):
    options = preloading(
        here, f"import random\n{module}", "import heavy; print(heavy.random.random())"
    )
    job = here.run("-n", 2, "--bind", "none", *TORCH, *options, "train.py")
    assert (len({line[4:] for line in job.lines}), count_imports(here)) == (kinds, 1)


def test_a_slow_import_can_be_stopped_and_is_shown_as_the_hang(here):
    options = preloading(here, "import time\ndef stuck(): time.sleep(600)\nstuck()")
    job = here.start("-n", 2, "--start-timeout", 16, *options, "train.py")
    wait_for((here.directory / "imports").exists)
    job.wait_for_output("--preload is still importing")
    job.signal(signal.SIGINT).wait(130).assert_nothing_left()
    job = here.run("-n", 2, *options, *PY_SPY, "--hang-timeout", 3, "train.py", status=124)
    assert "heavy.py:5 in stuck" in job.err
    job.assert_nothing_left()


def test_a_killed_parent_harms_no_rank_and_is_replaced(here):
    program = """
        import heavy, os, time
        print("up", heavy.pid)
        while not os.path.exists("go"):
            time.sleep(0.01)
        exit(os.environ["RANKRUN_ATTEMPT"] == "0")
    """
    job = here.start(*preloading(here, program=program), "--restarts", 1, "train.py")
    parent = int(job.wait_for_output("\n").out.split()[1])
    os.kill(parent, signal.SIGKILL)
    wait_for(lambda: parent not in [each.pid for each in job.processes()])
    here.write("go", "")
    assert job.wait().record["history"][0]["exit_code"] == 1
    assert count_imports(here) == 2


@pytest.mark.parametrize("engine", ["ssh", pytest.param("slurm", marks=pytest.mark.full)])
def test_no_host_imports_again_when_a_spare_takes_the_first_hosts_place(own_slurm, engine):
    site = own_slurm
    if engine == "slurm":
        site.allocate("--nodelist=node[1-3]", "--nodes=3")
    program = IS_FORKED + "print(os.environ['MASTER_ADDR'], os.environ['RANK'])\nimport time\n"
    program += "time.sleep(600 * (os.environ['RANKRUN_ATTEMPT'] == '0'))"
    options = ["-H", "node[1-3]", "--spares", 1, "--restarts", 1, "--grace", 1, "--lost-timeout", 3]
    job = site.start(*options, "--engine", engine, *preloading(site, program=program), "train.py")
    job.wait_for_output("forked True", 2)
    wait_for(lambda: count_imports(site) == 3)
    site.lab.cluster("crash", "node1")
    assert job.wait().out.count("forked True") == 4
    assert "the spare node3 takes the place of node1" in job.err
    assert {"[0] 10.77.0.3 0", "[1] 10.77.0.3 1"} <= set(job.lines)
    assert count_imports(site) == 3
    job.wait_until_nothing_left()


def test_before_a_restart_a_failed_rank_runs_its_handlers_and_flushes_its_files(here):
    program = """
        import atexit, gzip, heavy, os
        atexit.register(print, "bye")
        if os.environ["RANKRUN_ATTEMPT"] == "0":
            plain, packed = open("plain", "w"), gzip.open("packed", "wt")
            plain.write("a"), packed.write("b")
            heavy.log.write("c")
            raise ValueError("late")
    """
    options = preloading(here, "log = open('log', 'a')", program)
    job = here.run(*options, "--restarts", 1, "train.py")
    assert (count_imports(here), (here.directory / "log").read_text()) == (1, "c")
    assert (job.out, job.record["history"][0]["exit_code"]) == ("bye\nbye\n", 1)
    assert (here.directory / "plain").read_text() == "a"
    assert gzip.decompress((here.directory / "packed").read_bytes()) == b"b"


def test_in_a_container(here):
    options = [*APPTAINER, "--container", build_image(here), "--mount", "/usr", "--mount", "/lib"]
    program = IS_FORKED + "print(os.environ['RANK'], open('/etc/image').read().strip())\n"
    program += "exit(os.environ['RANKRUN_ATTEMPT'] == '0')"
    options += [*preloading(here, program=program), "--restarts", 1, "--bind", "none"]
    job = here.run("-n", 2, *options, "train.py")
    assert job.log(1).endswith(b"forked True\n1 inside\n")
    assert count_imports(here) == 1
    job.assert_nothing_left()


def test_pytorch_has_its_own_randomness_threads_and_workers_in_each_rank(here):
    program = """
        import json, random, heavy, os, numpy, torch
        loader = torch.utils.data.DataLoader(range(8), num_workers=1, batch_size=4, **{
            "multiprocessing_context": ["fork", "spawn"][int(os.environ["RANK"])]})
        if __name__ == "__main__":
            draws = [random.random(), numpy.random.rand(), torch.rand(1).item()]
            total = sum(batch.sum().item() for batch in loader)
            ones = numpy.ones((300, 300))
            facts = [heavy.pid != os.getpid(), torch.get_num_threads(), total, (ones @ ones)[0, 0]]
            print(json.dumps([draws, facts]))
    """
    options = ["-n", 2, *TORCH, "--bind", "none", "--threads", 2]
    options += preloading(here, "import numpy.random, torch", program)
    first, second = (json.loads(line[4:]) for line in here.run(*options, "train.py").lines)
    assert first[1] == second[1] == [True, min(2, os.cpu_count()), 28, 300]
    assert all(one != other for one, other in zip(first[0], second[0], strict=True))


def test_generators_that_an_import_seeds_stay_seeded(here):
    module = (
        "import random, numpy, torch\nrandom.seed(1), numpy.random.seed(1), torch.manual_seed(1)"
    )
    program = "from heavy import *\nprint(random.random(), numpy.random.rand(), torch.rand(1))"
    options = preloading(here, module, program)
    assert here.run(*TORCH, *options, "train.py").out == (
        "0.13436424411240122 0.417022004702574 tensor([0.7576])\n"
    )


def test_the_example_trains_over_two_hosts(remote):
    script = shutil.copy(REPO / "examples/ddp/train.py", remote.directory)
    job = remote.run(*remote.ranks(4), *TORCH, "--preload", "torch", script, "--steps", "50")
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights)), "plainly" in job.err) == (4, 1, False)
