"""The manual and the source keep their own rules."""

import re

from harness import REPO

LAYERS = [
    "base",
    "job",
    "plan",
    "machine",
    "metrics",
    "link",
    "diagnose",
    "supervise",
    "agent",
    "engine",
    "mpi",
    "output",
    "store",
    "control",
    "prepare",
    "bench",
    "runs",
    "cli",
]


def test_folders_include_only_from_those_below():
    upward = [
        (str(path), included)
        for path in (REPO / "src").rglob("*.[ch]")
        for included in re.findall(r'#include "(\w+)/', path.read_text())
        if LAYERS.index(included) > LAYERS.index(path.relative_to(REPO / "src").parts[0])
    ]
    assert upward == []


def files_that_call(*functions):
    call = re.compile(rf"(?<![\w.>])({'|'.join(functions)})\(")
    source = REPO / "src"
    return {
        str(path.relative_to(source))
        for path in source.rglob("*.c")
        if call.search(re.sub(r"(?m)^\w.*$", "", path.read_text()))
    }


def test_one_loop_and_one_owner_of_children():
    assert files_that_call("event_base_loop", "event_base_dispatch") == {"base/loop.c"}
    assert files_that_call("process_spawn") == {"base/subprocess.c"}
    # Each of the others makes or reaps a copy of its own process, in which no loop is running.
    assert files_that_call("fork", "waitpid", "wait4") == {
        "base/subprocess.c",
        "base/process.c",
        "agent/keeper.c",
        "agent/ranks/proc_tree.c",
        "control/detach.c",
        "engine/launcher_guard.c",
        "machine/machine.c",
        "prepare/check/listener.c",
        "prepare/check/net_bench.c",
    }


def test_the_pure_folders_use_no_loop_and_no_file():
    impure = re.compile(r'#include ("base/(loop|file|subprocess|capture)|<unistd)\.h')
    for folder in ("supervise", "diagnose"):
        paths = (REPO / "src" / folder).iterdir()
        assert [path.name for path in paths if impure.search(path.read_text())] == []


def test_the_options_page_is_the_help(here):
    assert here.run("help", "all").out in (REPO / "docs/options.md").read_text(), (
        "paste 'rankrun help all' into docs/options.md"
    )


def test_the_manual_lists_every_variable_that_is_held_back():
    names = re.findall(r'"([A-Z_][A-Za-z0-9_]*\*?)"', (REPO / "src/job/variables.c").read_text())
    manual = (REPO / "docs/environment.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_version(here):
    assert re.fullmatch(r"rankrun \d+\.\d+\.\d+\n", here.run("version").out)
    assert here.run("--version").out == here.run("version").out


def test_run_starts_a_program_named_like_a_command(here):
    here.write("bin/version", "#!/bin/sh\necho mine\n")
    assert here.run("run", "-np", "1", "--prepend", "PATH=bin", "--", "version").out == "mine\n"
