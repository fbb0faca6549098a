"""What --snapshot and the record of the code read. test_run_code.py follows both through a run."""

import os

import pytest
from harness import wait_for


@pytest.mark.parametrize("flags", ["-m train", "-um train", "-mtrain", "-Bmtrain", "-u -m train"])
def test_a_snapshot_holds_for_every_spelling_of_a_module(here, flags):
    here.write("code/train.py", "import sys; print(__file__, *sys.argv[1:])")
    job = here.run("--snapshot", "--chdir", "code", "python3", *flags.split(), "-m", "x")
    assert job.out.endswith(".rankrun-snapshot/train.py -m x\n")


@pytest.mark.parametrize(
    ("chdir", "spelling"), [("code", "link"), ("link", "code"), ("~/code", "code")]
)
def test_a_snapshot_holds_however_the_directory_is_spelt(here, chdir, spelling):
    here.write("code/train.py", "import model; print(__file__, model.__file__)")
    here.write("code/lib/model.py", "")
    (here.directory / "link").symlink_to("code")
    code = here.directory / spelling
    env = {"HOME": here.directory, "PYTHONPATH": code / "lib"}
    job = here.run("--snapshot", "--chdir", chdir, code / "train.py", env=env)
    assert job.out.count(".rankrun-snapshot/") == 2


def test_a_snapshot_keeps_the_order_of_pythonpath(here):
    here.write("show.py", "import os; print(os.environ['PYTHONPATH'])")
    for name in "abcd":
        (here.cwd / name).mkdir()
    prepends = ["--prepend", "PYTHONPATH=b", "--prepend", "PYTHONPATH=a"]
    job = here.run("--snapshot", *prepends, "show.py", env={"PYTHONPATH": "c:d"})
    assert [place[-1] for place in job.out.strip().split(":")] == list("abcdabcd")


def test_a_snapshot_links_a_directory_that_cannot_be_read(remote):
    remote.write("code/train.py", "print('trained')")
    remote.cwd = remote.directory / "code"
    (remote.cwd / "lost+found").mkdir(0o700)
    assert "trained" in remote.run(*remote.ranks(1), "--snapshot", "train.py").out


def test_the_record_of_the_code_reads_no_installed_package(here):
    here.write("train.py", "import large")
    here.write("venv/pyvenv.cfg", "")
    python = here.write("venv/bin/python", "#!/bin/sh\nuntil [ -e end ]; do sleep 0.05; done\n")
    module = here.write("venv/lib/python3.11/site-packages/large/__init__.py", "x = 1")
    os.utime(module, (1, 2))
    module.read_text()
    if module.stat().st_atime == 1:
        pytest.skip("this file system records no access times")
    os.utime(module, (1, 2))
    job = here.start("--run-dir", "out", python, "train.py")
    wait_for((here.directory / "out/.rankrun-code").exists)
    here.write("end", "")
    job.wait(0)
    assert module.stat().st_atime == 1
