"""Hangs that are noticed by the collectives, with real PyTorch under Gloo."""

import json
import re
import socket

import pytest
from harness import PATIENCE, TOOLS, wait_for
from harness.lab import STAND_INS
from harness.programs import SOURCES

TRAINING = ["--venv", TOOLS / "frameworks", SOURCES / "stalling.py"]


def ask_health(site):
    return json.loads(site.run("ps", "--json", "run").out)["health"]


def await_suspect(site):
    seen = []
    wait_for(lambda: seen.append(ask_health(site)) or seen[-1]["suspect"], "a suspect")
    assert seen[-1]["state"] == "stalled"
    return seen[-1]["suspect"]


def read_events(site):
    return [json.loads(line) for line in (site.directory / "run/events.jsonl").open()]


def test_a_stuck_rank_is_named_with_no_option_and_nothing_is_ended(here):
    job = here.start("-n", 3, "--run-dir", "run", *TRAINING, "stuck").wait_for_output(
        "at the fault"
    )
    job.wait_for_output("the job may be hung")
    words = r"rank 1 has not entered all_reduce 20, which ranks 0,2 began \S+ ago; "
    # fetch sleeps, but also calls pathlib.
    words += r"it is (?:in \S+, called )?at \S+stalling.py:\d+ in fetch"
    assert re.search(words, job.err)
    assert re.fullmatch(words, await_suspect(here)["message"])
    assert re.search(words, here.run("ps", "run").out)
    here.write("resume", "")
    job.wait(0)
    assert "the job goes on" in job.err
    stalled = [event for event in read_events(here) if event["event"] == "stalled"]
    assert (stalled[-1]["rank"], stalled[-1]["attempt"]) == (1, 0)


def test_another_collective_is_named(here):
    here.start("-n", 3, "--run-dir", "run", *TRAINING, "other call").wait_for_output("at the fault")
    wait_for(lambda: "called" in await_suspect(here)["message"])
    assert await_suspect(here)["message"].startswith(
        "rank 1 called barrier as collective 20, where ranks 0,2 called all_reduce of 4096 Float"
    )


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        pytest.param("transfer", "in fetch", marks=pytest.mark.full),
        ("finally", "having raised ValueError: bad batch"),
    ],
)
def test_what_the_flight_recorder_does_not_settle(here, fault, words):
    here.start("-n", 2, "--run-dir", "run", *TRAINING, fault).wait_for_output("at the fault")
    wait_for(lambda: words in await_suspect(here)["message"])
    assert await_suspect(here)["rank"] == 1


def test_when_the_victims_time_out_the_missing_rank_is_the_cause(here):
    job = here.start("-n", 3, *TRAINING, "stuck", 5)
    assert job.process.wait(PATIENCE) in (1, 134), job.err  # PyTorch may abort on its way out
    cause = job.record["cause"]
    assert (cause["rank"], cause["guess"]) == (1, True)


@pytest.mark.full
def test_another_size_is_named(here):
    job = here.start("-n", 3, *TRAINING, "other size")
    wait_for(lambda: not job.is_running())
    assert job.record["cause"]["detail"] == "collective-mismatch"
    assert job.record["cause"]["rank"] in (1, None)  # under load, a rank may not report in time


@pytest.mark.parametrize("venv", ["frameworks", "torch"])
@pytest.mark.full
def test_collectives_count_as_progress(here, venv):
    here.write(
        "train.py",
        """
        import time, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        open("started", "w").close()
        for _ in range(80):
            dist.barrier(); time.sleep(0.1)
        open("finished", "w").close()
        time.sleep(600)
    """,
    )
    script = "until [ -e started ]; do echo starting; sleep 0.1; done & python train.py"
    here.run("-n", 2, "--hang-timeout", 3, "--venv", TOOLS / venv, "sh", "-c", script, status=124)
    assert (here.directory / "finished").exists()


@pytest.fixture
def reserved_address():
    """While the port is bound, the kernel gives it only to a server that asks for it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"NCCL_RAS_ADDR=127.0.0.1:{holder.getsockname()[1]}"


def test_nccls_ras_port_names_the_rank_that_is_behind(here, reserved_address):
    here.write("counts", "7 6")
    # The stand-in's rank 0 cannot answer before rank 1 has written its process id.
    script = "until [ $RANK = 1 -o -s pid-1 ]; do echo waiting; sleep 0.05; done; exec $0"
    options = ["-n", 2, "--hang-timeout", 3, "-e", reserved_address]
    job = here.run(*options, "sh", "-c", script, STAND_INS / "nccl-ras", status=124)
    cause = job.record["cause"]
    assert cause["rank"] == 1
    assert "by NCCL's RAS port, rank 1 has not launched AllReduce 7" in cause["message"]


def test_another_jobs_ras_port_is_not_asked(here):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"NCCL_RAS_ADDR=127.0.0.1:{server.getsockname()[1]}"
        here.run("--hang-timeout", 0.5, "-e", address, "sleep", 600, status=124)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
