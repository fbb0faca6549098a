"""Promise 6: no line lost or torn, in bounded memory. Also input, labels and the record."""

import json
import random
import signal
import subprocess
from datetime import datetime

import pytest
from harness import wait_for


def test_half_lines_bars_and_huge_lines_stay_whole(site):
    site.write(
        "chatter.py",
        """
        import os, time
        rank = os.environ["RANK"]
        for fd in (1, 2):
            for line in range(5):
                os.write(fd, f"half {line} of".encode())
                time.sleep(0.03)
                os.write(fd, f" rank {rank}\\n".encode())
        print("".join(f"\\rbar {rank} {step}" for step in range(3)))
        print(chr(65 + int(rank)) * 1_000_000)
        print("no newline", end="")
        """,
    )
    job = site.run(*site.ranks(16), "-q", "chatter.py", stderr=subprocess.STDOUT)
    lines = job.out.split("\n")
    assert lines.pop() == ""
    for rank in range(16):
        own = [line.split("\r")[-1] for line in lines if line.startswith(f"[{rank}] ")]
        expected = [f"half {line} of rank {rank}" for line in range(5)] * 2
        expected += [f"bar {rank} 2", chr(65 + rank) * 1_000_000, "no newline"]
        assert {f"[{rank}] {line}" for line in expected} == {
            line for line in own if " bar " not in line or line.endswith("2")
        }
        assert sum("half" in line for line in own) == 10
    assert all(line.startswith("[") for line in lines)


def test_streams_stay_apart_and_in_order(site):
    job = site.run(*site.ranks(2), "sh", "-c", "seq 50000; echo problem >&2")
    for rank in (0, 1):
        own = [line for line in job.out.splitlines() if line.startswith(f"[{rank}]")]
        assert own == [f"[{rank}] {number + 1}" for number in range(50000)]
    assert sorted(job.err.splitlines()) == ["[0] problem", "[1] problem"]


def test_a_lone_ranks_bytes_pass_untouched_both_ways(site):
    data = random.Random(1).randbytes(3_000_000)
    (site.directory / "data").write_bytes(data)
    with (site.directory / "data").open("rb") as source:
        job = site.run(*site.ranks(1), "cat", stdin=source)
    assert job.out_bytes == data
    assert job.log(0) == data


def test_binary_bytes_survive_labels(site):
    job = site.run(*site.ranks(2), "printf", r"a\0\377\033b\n")
    assert sorted(job.out_bytes.splitlines()) == [b"[0] a\0\xff\x1bb", b"[1] a\0\xff\x1bb"]


def test_input_goes_to_rank_0_alone(site):
    job = site.start(*site.ranks(2), "sh", "-c", "echo got $(cat)", stdin=subprocess.PIPE)
    job.wait_for_output("[1] got\n")
    job.process.stdin.write(b"words\n")
    job.process.stdin.close()
    assert job.wait().lines == ["[0] got words", "[1] got"]


def test_input_that_never_ends_does_not_hold_the_job(site):
    assert site.run(*site.ranks(2), "true", stdin=subprocess.PIPE).record["status"] == "succeeded"
    assert (
        site.run(*site.ranks(1), "head", "-n1", wrapper=["sh", "-c", 'yes | "$@"', "-"]).out
        == "y\n"
    )


def test_pdb_prompts_through_a_pipe(site):
    site.write(
        "debug.py", "import os\nanswer = 42\nif os.environ['RANK'] == '0': breakpoint()\npass\n"
    )
    job = site.start(*site.ranks(2), "debug.py", stdin=subprocess.PIPE, bufsize=0)
    job.wait_for_output("[0] (Pdb) ").process.stdin.write(b"p answer\n")
    job.wait_for_output("[0] (Pdb) 42\n[0] (Pdb) ").process.stdin.write(b"c\n")
    job.wait()


def start_stalled(site, *options, script):
    """Nobody reads its standard output."""
    words = [*site.ranks(2), *options, "sh", "-c", f"echo up >&2; {script}"]
    return site.start(*words, stdout=subprocess.PIPE).wait_for_output("up", 2)


def test_a_stalled_reader_holds_no_rank_and_loses_nothing(site):
    job = start_stalled(site, "--lost-timeout", "2", script="exec seq 2000000")
    wait_for(lambda: job.record["status"] == "succeeded", "the ranks to finish unread")
    lines = job.process.stdout.read().decode().splitlines()
    for label in ("[0] ", "[1] "):
        own = [line[len(label) :] for line in lines if line.startswith(label)]
        assert own == list(map(str, range(1, 2000001)))
    assert "rankrun" not in job.wait().err


def test_rankrun_names_itself_once_the_backlog_has_no_room(here):
    """A limit on the size of files stands in for a full disk. The logs stay below that limit."""
    script = "echo up >&2; exec seq 2000000"
    words = ["-n", 1, "--log-limit", "500k", "sh", "-c", script]
    job = here.start(*words, stdout=subprocess.PIPE, wrapper=["prlimit", "--fsize=2000000"])
    job.wait_for_output("ranks are waiting for rankrun, because standard output is not being read")
    assert job.rank(0).name == "seq"
    assert job.process.stdout.read().split() == [b"%d" % line for line in range(1, 2000001)]
    job.wait()


def test_a_stalled_reader_keeps_no_rank_from_saving(site):
    # A child that is forked after the trap could lose a signal that comes before its exec.
    script = "sleep 600 & trap 'seq 50000; touch saved-$RANK; exit 1' TERM; seq 500000; wait"
    job = start_stalled(site, "--grace", "1h", script=script)
    wait_for(lambda: all(job.log(rank).endswith(b"500000\n") for rank in (0, 1)))
    job.signal(signal.SIGTERM)
    wait_for(lambda: job.record["status"] == "stopped")
    job.wait(143).assert_nothing_left()
    assert len(list(site.directory.glob("saved-*"))) == 2
    assert "bytes that standard output had not caught up with are left out" in job.err


def test_a_helper_that_the_rank_was_feeding_may_finish(site):
    script = "exec > >(trap '' TERM; touch ready; sort); until [ -e ready ]; do sleep 0.01; done"
    job = site.run(*site.ranks(1), "bash", "-c", f"{script}; echo b; echo a")
    assert job.out == "a\nb\n"


def test_labels_filter_and_log_file(site):
    site.write("logs/all.log", "earlier\n", mode=0o666)
    options = ["-q", "--label", "host", "--show-ranks", "0,2", "--log", "logs/all.log"]
    job = site.run(*site.ranks(4), *options, "echo", "hi")
    labelled = [f"[{site.host_of(rank, 4)}:{rank}] hi" for rank in range(4)]
    assert job.lines == [labelled[0], labelled[2]]
    assert sorted((site.directory / "logs/all.log").read_text().splitlines()) == [
        *labelled,
        "earlier",
    ]
    assert [job.log(rank) for rank in range(4)] == [b"hi\n"] * 4


@pytest.mark.shows_command
def test_json_is_alone_on_stdout_and_equals_the_record(site):
    job = site.run(*site.ranks(2), "--json", "echo", b"caf\xc3\xa9 \xff")
    record = json.loads(job.out)
    assert record == job.record
    assert "[1] café" in job.err
    assert (record["format"], record["status"], record["exit_code"], record["attempts"]) == (
        1,
        "succeeded",
        0,
        1,
    )
    started, ended = (
        datetime.strptime(record[key], "%Y-%m-%dT%H:%M:%S.%f%z") for key in ("started", "ended")
    )
    assert started <= ended
    assert record["plan"]["engine"] == site.engine.name
    assert record["plan"]["ranks"][1]["argv"] == ["echo", "café \\xff"]


def test_verbose_shows_the_plan_and_setups_output(site):
    said = site.run(*site.ranks(2), "-v", "--setup", "echo loaded it", "true").err
    assert "loaded it" in said
    assert "2 ranks on" in said
