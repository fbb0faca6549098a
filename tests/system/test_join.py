"""The join engine: rankrun is started on every host, and they find the first."""

import os
import signal
import subprocess

import pytest
from harness import wait_for
from harness.ports import choose_port

KEY = {"RANKRUN_JOIN_KEY": "a secret of this test"}
SAYS = 'echo "$RANK of $WORLD_SIZE $LOCAL_RANK $GROUP_RANK $OWN $1$RANKRUN_JOIN_KEY"'


def meeting(nodes=2):
    port = choose_port()
    return ["--engine", "join", "-N", nodes, "--link-addr", "127.0.0.1", "--link-port", port]


def start_all(here, *command, options=(), nodes=2):
    place = meeting(nodes)
    return [
        here.start(*place, "--node-rank", node, *options, *command, env=KEY)
        for node in range(nodes)
    ]


def test_each_host_runs_its_own_command_line_and_shows_its_own_ranks(here):
    place = meeting(3)
    jobs = {
        node: here.start(
            *(*place, "--node-rank", node, "--ranks-per-node", count, "sh", "-c", SAYS, "-", word),
            env={"OWN": word.upper()},
        )
        for node, count, word in [(2, 1, "c"), (1, 2, "b"), (0, 1, "a")]
    }
    assert [jobs[node].wait().lines for node in range(3)] == [
        ["[0] 0 of 4 0 0 A a"],
        ["[1] 1 of 4 0 1 B b", "[2] 2 of 4 1 1 B b"],
        ["[3] 3 of 4 0 2 C c"],
    ]
    assert jobs[0].log(3) == b"3 of 4 0 2 C c\n"
    assert (here.directory / ".config/rankrun/join-key").stat().st_mode & 0o777 == 0o600


def test_without_node_ranks_one_takes_the_lead(here):
    place = meeting()
    jobs = [here.start(*place, "sh", "-c", SAYS, env=KEY) for _ in range(2)]
    assert sorted(job.wait().out for job in jobs) == ["[0] 0 of 2 0 0  \n", "[1] 1 of 2 0 1  \n"]


def test_a_failure_restarts_all_and_ends_all_with_its_status(here):
    rank = "echo try $RANKRUN_ATTEMPT; [ $RANK = 1 ] && exit 7; exec sleep 600"
    first, second = start_all(here, "sh", "-c", rank, options=["--restarts", 1])
    assert second.wait(7).out == "[1] try 0\n[1] try 1\n"
    assert "ended with status 7; rankrun on 127.0.0.1 says why" in second.err
    assert first.wait(7).record["cause"]["rank"] == 1
    first.assert_nothing_left()


@pytest.mark.parametrize("node", [0, 1])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, 125)])
def test_stopping_or_killing_either_leaves_nothing(here, node, number, status):
    options = ["--restarts", 1, "--host-wait", 0, "--grace", 1]
    jobs = start_all(here, "sh", "-c", "echo up; exec sleep 600", options=options)
    for job in jobs:
        job.wait_for_output("up")
    os.kill(jobs[node].process.pid, number)
    assert jobs[1 - node].wait(status).record["attempts"] == 1
    jobs[node].wait(status if number == signal.SIGTERM else -number)
    for job in jobs:
        job.wait_until_nothing_left()


@pytest.mark.parametrize(
    ("options", "script", "status", "outcome"),
    [(["--time", "2s"], "exec sleep 600", 124, "stopped"), ([], "exit 143", 143, "failed")],
)
def test_every_host_tells_a_stop_from_a_failure(here, options, script, status, outcome):
    jobs = start_all(here, "sh", "-c", script, options=options)
    assert [job.wait(status).record["status"] for job in jobs] == [outcome, outcome]


def test_a_stalled_reader_on_a_joined_host_loses_no_line(here):
    place = [*meeting(), "--label", "none", "--lost-timeout", 2]
    command = ["sh", "-c", "seq 500000; touch done-$RANK"]
    first = here.start(*place, "--node-rank", 0, *command, env=KEY)
    second = here.start(*place, "--node-rank", 1, *command, env=KEY, stdout=subprocess.PIPE)
    wait_for(lambda: all((here.directory / f"done-{rank}").exists() for rank in (0, 1)))
    assert second.process.stdout.read() == first.wait().out_bytes
    second.wait()


def test_a_lone_host_in_a_slurm_job_is_told_how_to_start_the_others(remote):
    remote.allocate("--nodelist=node[1-2]", "--nodes=2")
    line = "--start-timeout 1 torchrun --nnodes 2 --master-addr head --no-python true"
    assert "write -N and their number" in remote.refuse(*line.split(), env=KEY)


@pytest.mark.parametrize(
    ("options", "env"), [([], {"RANKRUN_JOIN_KEY": "other"}), (["--job-id", "other"], KEY)]
)
def test_a_stranger_does_not_join(here, options, env):
    place = [*meeting(), "--start-timeout", 2]
    first = here.start(*place, "--node-rank", 0, "true", env=KEY)
    said = here.refuse(*place, "--node-rank", 1, *options, "true", env=env)
    assert "the same RANKRUN_JOIN_KEY" in said
    assert "only 1 of 2 hosts have joined" in first.wait(125).err
    assert "called with another key or id" in first.err


def test_a_host_that_leaves_before_all_are_there_may_come_again(here):
    place = meeting(3)
    first = here.start(*place, "--node-rank", 0, "true")
    leaver = here.start(*place, "--node-rank", 1, "--json", "true")
    leaver.wait_for_output("written by the first host").signal(signal.SIGTERM).wait(143)
    jobs = [here.start(*place, "--node-rank", node, "true") for node in (1, 2)]
    assert first.wait().record["world_size"] == 3
    assert [job.wait().err for job in jobs] == ["", ""]


def on_two_nodes(own, *words):
    jobs = []
    for node in ("node1", "node2"):
        own.login = f"trainer@{node}"
        jobs.append(own.start("--engine", "join", "-N", 2, *words, env=KEY))
    return jobs


def test_the_first_host_may_get_its_name_late(own):
    jobs = on_two_nodes(own, "--link-addr", "late", "sh", "-c", "echo $RANK")
    for job, node in zip(jobs, ("node1", "node2"), strict=True):
        job.controller()
        own.lab.sh(node, "echo 10.77.0.1 late >>/etc/hosts")
    assert [job.wait().out for job in jobs] == ["[0] 0\n", "[1] 1\n"]


def test_a_joined_host_needs_the_first_ones_name_no_more(own):
    rank = (
        "echo try $RANKRUN_ATTEMPT; until [ -e go ]; do sleep 0.02; done; [ $RANKRUN_ATTEMPT = 1 ]"
    )
    options = ["--link-addr", "node1", "--master-addr", "node1", "--restarts", 1]
    first, second = on_two_nodes(own, *options, "sh", "-c", rank)
    second.wait_for_output("try 0")
    own.lab.sh("node2", "sed -i /node1/d /etc/hosts")
    own.lab.firewall("node1", "tcp flags == syn reject with tcp reset")
    own.write("go", "")
    second.wait_for_output("cannot call the first host back")
    own.lab.sh("node1", "nft flush ruleset")
    assert "[1] try 1" in second.wait().out
    first.wait()


def test_a_host_that_was_cut_off_joins_again(own):
    options = ["--link-addr", "node1", "--restarts", 3, "--lost-timeout", 2, "--grace", 0.5]
    script = "echo try $RANKRUN_ATTEMPT; [ $RANKRUN_ATTEMPT = 1 ] || exec sleep 600"
    first, second = on_two_nodes(own, *options, "sh", "-c", script)
    second.wait_for_output("try 0")
    own.lab.cluster("cut", "node2")
    second.wait_for_output("waiting for up to 10m for it to return")
    first.wait_for_output("restart 1 of 3")
    own.lab.cluster("heal", "node2")
    assert "[1] try 1" in second.wait().out
    first.wait()


@pytest.mark.parametrize("node", [0, 1])
def test_as_a_containers_first_process_it_can_be_stopped_while_it_waits(here, node):
    job = here.start(
        *meeting(), "--node-rank", node, "true", wrapper=["unshare", "--user", "--pid", "--fork"]
    )
    wait_for((here.directory / ".config/rankrun/join-key").exists)
    job.signal(signal.SIGTERM).wait(143)


def test_hosts_that_disagree_are_both_told(here):
    place = meeting()
    jobs = [here.start(*place, "-N", 2 + node, "--node-rank", node, "true") for node in range(2)]
    assert all("expects 3 hosts, and the first host 2" in job.wait(125).err for job in jobs)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--node-rank", 2], "beyond the 2 hosts"),
        (["-n", 4], "its own --ranks-per-node"),
        (["-H", "a,b"], "a choice of hosts"),
        (["--mpi"], "does not go with MPI"),
        (["--engine", "local", "--node-rank", 0], "no use without --engine join"),
    ],
)
def test_what_does_not_go_with_it_is_refused(here, options, words):
    assert words in here.refuse(*meeting(), *options, "true")


def test_ctrl_z_on_a_joined_host_outlasts_the_lost_timeout(here):
    script = "echo up; until [ -e go ]; do sleep 0.02; done; sleep 3; seq 300000; touch done-$RANK"
    first, second = start_all(here, "sh", "-c", script, options=["--lost-timeout", 2])
    second.wait_for_output("up").suspend()
    here.write("go", "")
    wait_for((here.directory / "done-1").exists)
    second.resume().wait()
    assert first.wait().log(1).endswith(b"\n300000\n")


def test_within_one_slurm_job_private_homes_need_no_key(remote):
    remote.allocate("--nodelist=node[1-2]", "--nodes=2")
    place = ["--engine", "join", "-N", 2, "--link-addr", "node1", "--link-port", meeting()[-1]]
    srun = ["HOME=/users/trainer", "srun", "--ntasks-per-node=1"]
    assert remote.run(*place, "hostname", wrapper=srun).lines == ["[0] node1", "[1] node2"]


def test_a_loopback_address_for_the_first_host_is_named(here):
    assert "as a loopback address" in here.refuse(
        *meeting(), "--start-timeout", 0.3, "true", env=KEY
    )
