"""A command or a flag from another tool gets a hint, and leaves no run."""

import re

import pytest
from harness import REPO

NO_PROGRAMS = {"PATH": "/none"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("status", "ps"),
        ("list", "ps"),
        ("squeue --me", "ps"),
        ("cancel 33f314", "stop"),
        ("kill", "stop"),
        ("log", "logs"),
        ("tail", "logs -f"),
        ("launch train.py", "run"),
        ("sumbit -N 2 train.py", "submit"),
        ("stauts", "ps"),
        ("torchrn train.py", "torchrun"),
        ("status --help", "ps"),
    ],
)
def test_a_mistaken_command(here, typed, meant):
    said = here.refuse(*typed.split(), status=127, env=NO_PROGRAMS)
    assert f"did you mean 'rankrun {meant}'?" in said
    assert not list(here.jobs[0].directory.glob("rankrun/*"))


def test_help_for_a_mistaken_command(here):
    assert "did you mean 'rankrun help logs'?" in here.refuse("help", "tail")


@pytest.mark.parametrize("typed", ["train", "python", "run.py", "run status", "-n 1 status"])
def test_a_missing_program_is_not_taken_for_a_command(here, typed):
    assert "did you mean" not in here.refuse(*typed.split(), status=127, env=NO_PROGRAMS)


def test_a_program_with_such_a_name_runs(here):
    program = here.write("bin/status", "#!/bin/sh\necho mine\n")
    assert here.run("status", env={"PATH": program.parent}).out == "mine\n"
    assert here.run("--prepend", "PATH=bin", "status").out == "mine\n"
    here.write("cancel", "#!/bin/sh\n")
    assert "write ./cancel" in here.refuse("cancel", status=127)


def test_a_directory_with_such_a_name_is_no_program(here):
    here.write("log/old.txt", "")
    assert "'rankrun logs'" in here.refuse("log", status=127, env=NO_PROGRAMS)


def test_in_an_allocation_the_hosts_are_asked_only_for_what_may_be_a_program(here):
    env = {"PBS_NODEFILE": here.write("nodes", "localhost\n")}
    assert "did you mean 'rankrun ps'?" in here.refuse("status", status=127, env=env)
    assert not list(here.jobs[0].directory.glob("rankrun/*"))
    said = here.refuse("stauts", status=127, env=env)
    assert said.index("stauts: command not found") < said.index("did you mean 'rankrun ps'?")


@pytest.mark.parametrize(
    ("typed", "hint", "launcher"),
    [
        ("--ntasks=4", "did you mean --ranks?", None),
        ("-w node1", "did you mean --hosts?", None),
        ("-Jllm", "did you mean --name?", None),
        ("-c4", "--cpus-per-rank", None),
        ("-x node3", "--exclude", None),
        ("--gpus 8", "--slurm-arg=--gpus=N", None),
        ("--jobid 7", "start rankrun inside it", None),
        ("--mpi=pmix", "--engine-arg=--mpi=NAME", None),
        ("--mem-per-cpu 4G", "--slurm-arg=--mem-per-cpu", None),
        ("--array 1-4", "'rankrun submit --slurm-arg=--array=LIST", None),
        ("submit -a 1-4", "--slurm-arg=--array=LIST", None),
        ("submit -o out", "--slurm-arg=--output=FILE", None),
        ("submit --test-only", "did you mean --dry-run?", None),
        ("submit --nnodes 2", "did you mean --nodes?", None),
        ("submit --vary a=1", "write 'rankrun submit bench'", None),
        ("--nproc_per_node 8", "did you mean --ranks-per-node?", "torchrun"),
        ("--standalone", "drop it", "torchrun"),
        ("--rdzv_endpoint a:1", "name the hosts with -H", "torchrun"),
        ("--local-addr a", "torchrun has that flag", "torchrun"),
        ("--master_port 1", "did you mean --master-port?", None),
        ("--num_gpus 8", "did you mean --ranks-per-node?", "deepspeed"),
        ("--deepspeed ds.json", "after the program's name", None),
        ("--num_processes 8", "did you mean --ranks?", "accelerate launch"),
        ("--fsdp_version 2", "a setting of Accelerate", "accelerate launch"),
        ("-ppn 4", "did you mean --ranks-per-node?", "mpirun"),
        ("-genv A 1", "-e NAME=VALUE", "mpirun"),
        ("--mca pml ucx", "--engine-arg='--mca NAME VALUE'", "mpirun"),
        ("--bind-to core", "--bind cores", "mpirun"),
        ("--timeout 60", "--hang-timeout", None),
        ("--gloo", "horovodrun has that flag", "horovodrun"),
        ("--model gpt", "'rankrun help run' lists the options, and the program's own", None),
        ("exec -w node1", "did you mean --hosts?", None),
        ("trust --ntasks 2", "'rankrun help trust' lists the options\n", None),
        ("logs -n 5", "did you mean --tail?", None),
        ("logs --folow", "did you mean --follow?", None),
        ("ps --hostz", "'rankrun help ps' lists the options\n", None),
        ("stop --signal 9", "'rankrun help stop' lists the options\n", None),
    ],
)
def test_a_flag_of_another_tool(here, typed, hint, launcher):
    said = here.refuse(*typed.split(), "train.py")
    assert hint in said
    assert re.findall(r"write 'rankrun ([a-z ]+) \.\.\.'", said) == ([launcher] if launcher else [])


def test_a_hint_does_not_repeat_the_value(here):
    assert "hunter2" not in here.refuse("--export=TOKEN=hunter2", "true")


def test_every_habit_names_an_option_that_exists(here):
    table = (REPO / "src/cli/option_habits.c").read_text()
    named = re.findall(r'(?:\.option = |\{"[^"]*", )"([a-z-]+)"', table)
    known = re.findall(r"^  (?:-\w, )?--([\w-]+)", here.run("help", "all").out, re.M)
    assert len(named) > 50
    assert set(named) - set(known) == set()


def test_kill_is_not_taken_for_the_program(here):
    assert "'rankrun stop'" in here.refuse("kill", "-l", status=127)
    assert "TERM" in here.run("run", "kill", "-l").out
