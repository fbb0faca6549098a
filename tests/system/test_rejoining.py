"""Joined hosts that are replaced, that come late, or that leave. Pods are only their variables."""

import json
import os
import signal
import socket

import pytest
from harness import REPO, wait_for
from harness.ports import choose_port

KEY = {"RANKRUN_JOIN_KEY": "a secret of this test"}
STAYS = (
    "echo $RANK/$WORLD_SIZE in $RANKRUN_ATTEMPT of $RANKRUN_RUN_ID;"
    " until [ -e end ]; do sleep 0.02; done"
)
COMMAND = ["--grace", 1, "sh", "-c", STAYS]


def pod(port, index, size=2):
    return KEY | {
        "PET_NNODES": size,
        "PET_NPROC_PER_NODE": 1,
        "PET_NODE_RANK": index,
        "PET_MASTER_ADDR": "127.0.0.1",
        "PET_MASTER_PORT": port,
    }


def start_pods(here, port, *options):
    jobs = [here.start(*options, *COMMAND, env=pod(port, index)) for index in range(2)]
    for rank, job in enumerate(jobs):
        job.wait_for_output(f"{rank}/2 in 0")
    return jobs


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_replaced_pod_joins_the_next_attempt_of_the_same_run(here, index, number):
    port = choose_port()
    jobs = start_pods(here, port, "--restarts", 1)
    run_id = jobs[0].record["run_id"]
    os.kill(jobs[index].process.pid, number)
    jobs[index].wait(143 if number == signal.SIGTERM else -number)
    jobs[1 - index].wait_for_output("--host-wait")
    here.write("end", "")
    jobs[index] = here.start("--restarts", 1, *COMMAND, env=pod(port, index))
    for rank, job in enumerate(jobs):
        assert f"{rank}/2 in 1 of {run_id}" in job.wait().out
        assert (job.record["run_id"], job.record["attempts"]) == (run_id, 2)
        assert job.record["status"] == "succeeded"


def test_every_host_shows_restarts_has_an_entry_and_can_stop_the_run(here):
    script = "[ $RANKRUN_ATTEMPT = 1 ] || exit $((RANK * 7)); echo again; exec sleep 600"
    port = choose_port()
    first, second = (
        here.start("--restarts", 1, "sh", "-c", script, env=pod(port, index)) for index in range(2)
    )
    second.wait_for_output("again").wait_for_output("restart 1 of 1")
    assert "rank 1 on " in second.err
    wait_for(lambda: second.record["attempts"] == 2)
    env = {"XDG_STATE_HOME": second.directory}
    (entry,) = json.loads(here.run("ps", "--json", env=env).out)["runs"]
    assert (entry["status"], entry["world_size"], len(entry["history"])) == ("running", 2, 1)
    assert "It is joined to 127.0.0.1" in here.run("ps", entry["run_id"], env=env).out
    assert "stopped" in here.run("stop", env=env).out
    first.wait(143)
    second.wait(143)


def test_a_crash_is_a_failure_in_every_hosts_record(here):
    port = choose_port()
    script = "[ $RANK = 0 ] || kill -KILL $$; exec sleep 600"
    for job in [here.start("sh", "-c", script, env=pod(port, index)) for index in range(2)]:
        assert job.wait(137).record["status"] == "failed"


def test_a_joined_host_can_stop_the_run_between_attempts(here):
    port = choose_port()
    options = ["--restarts", 5, "--restart-delay", "1h", "false"]
    first, second = (here.start(*options, env=pod(port, index)) for index in range(2))
    second.wait_for_output("restart 2 of 5").stored("run.json")  # by which stop finds the run
    here.run("stop", env={"XDG_STATE_HOME": second.directory})
    assert first.wait(143).record["status"] == "stopped"


def test_a_host_that_does_not_fit_does_not_disturb_the_job(here):
    port = choose_port()
    jobs = start_pods(here, port, "--restarts", 1)
    stranger = here.start("true", env=pod(port, 1) | {"RANKRUN_JOIN_KEY": "b"})
    stranger.wait_for_output("it has another key or id")
    stranger.signal(signal.SIGTERM)
    stranger.wait(143)
    # The timeout also limits how long the first host may take to answer.
    assert "both have the node rank 1" in here.refuse(
        "--start-timeout", 3, "true", env=pod(port, 1)
    )
    assert "expects 3 hosts, and the first host 2" in here.refuse("true", env=pod(port, 2, 3))
    with socket.create_connection(("127.0.0.1", port)) as caller:
        caller.sendall(b"GET / HTTP/1.0\r\n\r\n" * 9)
    here.write("end", "")
    assert [job.wait().record["attempts"] for job in jobs] == [1, 1]


def test_torchruns_range_starts_with_the_fewest_grows_and_shrinks(here):
    line = ["torchrun", "--nnodes=1:3", "--rdzv-backend=c10d", "--rdzv-id=7", "--no-python"]
    line += [f"--rdzv-endpoint=localhost:{choose_port()}", "--rdzv-conf=last_call_timeout=0"]
    line += ["sh", "-c", STAYS]
    first = here.start(*line, env=KEY).wait_for_output("0/1 in 0")
    second = here.start(*line, env=KEY).wait_for_output("1/2 in 1")
    third = here.start(*line, env=KEY).wait_for_output("2/3 in 2")
    assert "has left the job at SIGINT" in second.signal(signal.SIGINT).wait(130).err
    third.wait_for_output("1/2 in 3")
    here.write("end", "")
    assert "goes on with 2 ranks on 2 hosts, in place of 3" in third.wait().err
    resized = [each["nodes"] for each in first.wait().events if each["event"] == "resized"]
    assert resized == [2, 3, 2]


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_a_rebooted_host_joins_again_at_rank_0s_own_port(own, node):
    def start(host):
        own.login = f"trainer@{host}"
        line = ["--nnodes=2", f"--node-rank={int(host[-1]) - 1}", "--master-addr=node1"]
        line += ["--max-restarts=1", "--shutdown-timeout=1", "--no-python", "sh", "-c", STAYS]
        return own.start("torchrun", *line, env=KEY)

    jobs = {host: start(host) for host in ("node1", "node2")}
    for job in jobs.values():
        job.wait_for_output("/2 in 0")
    own.lab.cluster("crash", node)
    own.lab.cluster("boot", node)
    jobs[node] = start(node)
    for job in jobs.values():
        job.wait_for_output("/2 in 1")
    own.write("end", "")
    assert [job.wait().record["status"] for job in jobs.values()] == ["succeeded"] * 2


def test_the_kubernetes_example_forms_one_job(own):
    """Each host stands for a pod, with the manifest's variables and command."""
    yaml = pytest.importorskip("yaml")
    manifests = yaml.safe_load_all((REPO / "examples/kubernetes/indexed-job.yaml").read_text())
    (job,) = (each for each in manifests if each["kind"] == "Job")
    (container,) = job["spec"]["template"]["spec"]["containers"]
    own.write("train.py", "import os; print(os.environ['RANK'], 'of', os.environ['WORLD_SIZE'])")
    jobs = []
    for index in range(job["spec"]["completions"]):
        host = f"node{index + 1}"
        own.lab.sh(host, "echo 10.77.0.1 train-0.train >>/etc/hosts")
        own.login = f"trainer@{host}"
        words = [each.replace("$(JOB_COMPLETION_INDEX)", str(index)) for each in container["args"]]
        env = {each["name"]: "from the Secret" for each in container["env"] if "valueFrom" in each}
        jobs.append(own.start(*words, env=env | {"JOB_COMPLETION_INDEX": index}))
    assert [job.wait().out for job in jobs] == [f"[{rank}] {rank} of 3\n" for rank in range(3)]
