"""exec: one command on each host."""

import json
import signal
import subprocess

import pytest
from harness import wait_for

HOSTS = ["-H", "node[1-3]"]


def block(hosts, text):
    return f"----------------\n{hosts}\n----------------\n{text}"


@pytest.mark.launchers
def test_once_per_host_in_the_jobs_context(site):
    options = [*site.ranks(4), "-e", "X=$a b", "--setup", "export Y=1"]
    job = site.run("exec", *options, "sh", "-c", 'echo "$X$Y $PWD" | tee -a runs')
    hosts = "node1,node2" if site.lab else site.host_of(0, 1)
    assert job.out == block(hosts, f"$a b1 {site.directory}\n")
    assert (site.directory / "runs").read_text().count("\n") == (2 if site.lab else 1)
    job.assert_nothing_left()


def test_like_outputs_fold_and_any_bytes_count(remote):
    script = r"printf 'a\0'; [ $RANKRUN_HOST = node2 ] && printf b || printf c; echo e >&2"
    job = remote.run("exec", *HOSTS, "sh", "-c", script)
    assert job.out == block("node1,node3", "a\0c\n") + block("node2", "a\0b\n")
    assert job.err == block("node[1-3]", "e\n")


def test_it_waits_for_all_and_reports_each_failure(remote):
    script = """case $RANKRUN_HOST in node1) touch failed; exit 3;; node2) kill -KILL $$;; esac
        until [ -e failed ]; do sleep 0.02; done; (setsid sleep 600 &); echo finished"""
    job = remote.run("exec", "-H", "node[1-3],nowhere", "--json", "sh", "-c", script, status=137)
    hosts = json.loads(job.out)["hosts"]
    assert [(host["exit_code"], host["stdout"]) for host in hosts] == [
        (3, ""),
        (137, ""),
        (0, "finished\n"),
        (125, ""),
    ]
    for words in (
        "3 of 4 hosts",
        "node1: exited with status 3",
        "node2: was killed",
        "nowhere: ssh",
    ):
        assert words in job.err
    job.assert_nothing_left()


def test_ctrl_c_keeps_what_was_printed(remote):
    script = "echo so far; touch $RANKRUN_HOST; exec sleep 600"
    job = remote.start("exec", *HOSTS, "sh", "-c", script)
    wait_for(lambda: len(list(remote.directory.glob("node?"))) == 3)
    assert job.signal(signal.SIGINT).wait(130).out == block("node[1-3]", "so far\n")
    job.assert_nothing_left()


def test_slurms_sigusr1_reaches_the_command_and_does_not_stop_it(remote):
    script = """trap 'sleep 0.5; echo saved; exit 0' USR1; echo $SLURM_JOB_ID >id
        while :; do sleep 600 & wait; done"""
    job = remote.start("exec", "--engine", "slurm", "-H", "node1", "sh", "-c", script)
    id_file = remote.directory / "id"
    wait_for(lambda: id_file.exists() and id_file.read_text())
    remote.lab.sh("head", f"scancel --signal=USR1 {id_file.read_text()}")
    assert job.wait(0).out == block("node1", "saved\n")


def test_endless_output_is_stopped(here):
    assert "exceeds 256 MiB" in here.run("exec", "yes", status=125, stdout=subprocess.DEVNULL).err


def test_a_line_for_a_shell_gets_a_hint(here):
    assert "write sh -c" in here.refuse("exec", "ls | wc", status=127)
