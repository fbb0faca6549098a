"""Promise 5: the last screen says why."""

import re

# Prints Gloo's message in place of running Gloo; test_training.py has the real thing.
VICTIM = "echo 'RuntimeError: [gloo/pair.cc] Connection closed by peer' >&2; exit 1"


def verdict(job):
    return job.err[job.err.rindex("rankrun: ") :]


def test_rank_host_cause_and_last_lines(site):
    site.write(
        "train.py",
        """
        import os, time
        if os.environ["RANK"] == "3":
            print("noise\\n" * 5000, end="")
            raise ValueError("bad batch")
        time.sleep(600)
        """,
    )
    job = site.run(*site.ranks(4), "--show-ranks", "0", "-q", "train.py", status=1)
    screen, host = verdict(job), site.host_of(3, 4)
    assert screen.startswith(f"rankrun: rank 3 on {host} exited with status 1\n")
    assert "  | ValueError: bad batch\n" in screen
    assert "ranks 0-2: stopped by rankrun, as a consequence" in screen
    assert str(job.run_dir / "rank-3.log") in screen
    assert len(screen.splitlines()) < 24
    cause = job.record["cause"]
    assert (cause["kind"], cause["rank"], cause["host"], cause["guess"]) == ("exit", 3, host, False)
    assert cause["last_lines"][-1] == "ValueError: bad batch"


def test_an_unexplained_kill_is_not_called_out_of_memory_for_certain(site):
    job = site.run(
        *site.ranks(2), "sh", "-c", "[ $RANK = 1 ] && kill -KILL $$; exec sleep 600", status=137
    )
    assert re.search("rank 1 on .* was killed by SIGKILL.*as a guess", verdict(job))
    assert job.record["cause"]["kind"] == "signal"


def test_a_rank_that_leaves_early_is_a_guess(site):
    job = site.run(*site.ranks(4), "sh", "-c", f"[ $RANK = 1 ] && exit 0; {VICTIM}", status=1)
    assert re.search("rank 1 on .* exited with status 0 while .* guess", verdict(job))
    assert "ranks 0,2-3: failed as a consequence" in verdict(job)
    assert job.record["cause"]["kind"] == "left-early"


def test_a_ranks_last_lines_cannot_steer_the_terminal(site):
    job = site.run(*site.ranks(1), "sh", "-c", r"printf '\033]0;title\007\377\n'; exit 1", status=1)
    assert r"| \x1b]0;title\x07\xff" in verdict(job)


def test_an_http_clients_lost_connection_is_not_taken_for_a_peers(here):
    script = "echo 'urllib3: Connection reset by peer' >&2; [ $RANK = 1 ] && exit 4; exec sleep 600"
    assert not here.run("-n", 2, "sh", "-c", script, status=4).record["cause"]["guess"]


def test_a_victim_is_known_despite_what_it_prints_afterwards(here):
    script = VICTIM.replace("exit 1", "seq 20 >&2; exit 1")
    assert here.run("-n", 2, "sh", "-c", script, status=1).record["cause"]["guess"]


def test_a_lingering_rank_with_its_own_traceback_is_the_suspect(site):
    culprit = "echo 'Traceback (most recent call last):' >&2; touch raised; exec sleep 600"
    script = (
        f"[ $RANK = 1 ] && {{ {culprit}; }}; until [ -e raised ]; do sleep 0.02; done; {VICTIM}"
    )
    cause = site.run(*site.ranks(2), "sh", "-c", script, status=1).record["cause"]
    assert (cause["rank"], cause["guess"]) == (1, True)


def test_old_warnings_do_not_bury_an_error_on_stdout(here):
    job = here.run("sh", "-c", "seq 30 >&2; sleep 3; seq 100 110; exit 1", status=1)
    assert job.record["cause"]["last_lines"][-11:] == [str(number) for number in range(100, 111)]


def test_a_crashed_host(own):
    job = own.start(*own.ranks(4), "--lost-timeout", "3", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for_output("up", 4)
    own.lab.cluster("crash", "node2")
    assert verdict(job.wait(125)).startswith("rankrun: lost host node2: no word from it for 3s")
    assert "ranks 2-3: no word of the end" in verdict(job)
