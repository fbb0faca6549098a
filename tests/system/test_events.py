"""RUN_DIR/events.jsonl."""

import json
import signal

from harness import wait_for

FAILS_ONCE = '[ "$RANKRUN_ATTEMPT$RANK" != 01 ] || exit 7'


def names(job):
    return [(event["event"], event["attempt"]) for event in job.events]


def test_a_restarted_run(site):
    job = site.run(*site.ranks(2), "--restarts", 1, "sh", "-c", FAILS_ONCE)
    assert names(job) == [("started", 0), ("failed", 0), ("started", 1), ("ended", 1)]
    _, failed, _, ended = job.events
    assert (failed["rank"], failed["host"], failed["exit_code"]) == (1, site.host_of(1, 2), 7)
    assert failed["message"] == job.record["history"][0]["cause"]["message"]
    assert (ended["status"], ended["exit_code"]) == ("succeeded", 0)
    times = [event["time"] for event in job.events]
    assert sorted(times) == times and job.record["started"] <= times[0]
    assert {(event["format"], event["run_id"]) for event in job.events} == {
        (1, job.record["run_id"])
    }


def test_events_can_be_read_while_the_job_runs(here):
    job = here.start("-n", 1, "sleep", 600)
    wait_for(
        lambda: (job.directory / "rankrun").exists() and list(job.directory.glob("*/*/rank-*"))
    )
    wait_for(lambda: names(job) == [("started", 0)])
    job.signal(signal.SIGTERM).wait(143)
    assert (job.events[-1]["event"], job.events[-1]["status"]) == ("ended", "stopped")


def test_a_hang_stalls_first(here):
    job = here.run("-n", 1, "--hang-timeout", 0.5, "sleep", 600, status=124)
    assert [name for name, _ in names(job)] == ["started", "stalled", "failed", "ended"]


def test_a_refusal_has_its_remedy(remote):
    job = remote.run("-H", "node1,node2", "--iface", "192.0.2.0/24", "true", status=125)
    assert names(job) == [("failed", 0), ("ended", 0)]
    assert job.events[0]["remedy"] in job.events[0]["message"] in job.err


def test_a_file_of_that_name_is_the_users(here):
    theirs = here.write("out/events.jsonl", '{"step": 1}\n')
    here.run("-n", 1, "--run-dir", "out", "true")
    ours = theirs.with_name("events.rankrun.jsonl")
    assert json.loads(ours.read_text().splitlines()[-1])["event"] == "ended"
    assert theirs.read_text() == '{"step": 1}\n'


def test_the_command_gets_each_event_and_no_text_of_a_rank_reaches_its_shell(site):
    program = "echo '$(touch pwned) `touch pwned`; touch pwned'; exit 3"
    options = ["--on-event", "cat >>told", "--on-event", "cat >>also", "--fail-on", "pwned"]
    job = site.run(*site.ranks(2), *options, "sh", "-c", program, status=1)
    for name in ("told", "also"):
        assert (site.directory / name).read_bytes() == job.stored("events.jsonl")
    assert "$(touch pwned)" in job.events[-1]["message"]
    assert not (site.directory / "pwned").exists()


def test_a_failing_command_is_reported_and_harms_nothing(here):
    job = here.run("-n", 1, "--on-event", "echo noise; echo refused >&2; exit 9", "echo", "work")
    assert job.out == "work\n"
    assert "--on-event exited with status 9, for the event 'ended': refused" in job.err


def test_a_failing_command_shows_no_secret(here):
    command = 'echo "refused $API_TOKEN" >&2; exit 9'
    job = here.run("-n", 1, "--on-event", command, "true", env={"API_TOKEN": "swordfish-1234"})
    assert "refused ***" in job.err and "swordfish" not in job.err


def test_a_command_that_hangs_still_gets_the_end_and_is_not_left_behind(here):
    command = "cat >>told; sleep 600"
    job = here.run("-n", 2, "--restarts", 1, "--on-event", command, "sh", "-c", FAILS_ONCE)
    told = (here.directory / "told").read_text().splitlines()  # by commands that overlap
    assert "ended" in [json.loads(line)["event"] for line in told]
    assert "was killed, as the run was over" in job.err
    job.wait_until_nothing_left()
