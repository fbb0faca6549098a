"""Times on lines, the order of logs, and bars in log files."""

import re

STAMP = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} "
# The ranks take turns, each waiting until the other's line is in its log.
TURNS = """
    for turn in 0 1 2 3; do
        [ $((turn % 2)) = $RANK ] && echo "attempt $RANKRUN_ATTEMPT turn $turn"
        until grep -qs "attempt $RANKRUN_ATTEMPT turn $turn" run/rank-*.log; do sleep 0.01; done
    done
    [ $RANKRUN_ATTEMPT$RANK != 01 ] || exit 3
    [ $RANKRUN_ATTEMPT = 1 ] || sleep 600
"""


def lines_of(attempt):
    return [f"[{turn % 2}] attempt {attempt} turn {turn}" for turn in range(4)]


def test_logs_are_in_order_of_time_with_attempts_marked(site):
    site.run(*site.ranks(2), "--run-dir", "run", "--restarts", 1, "sh", "-c", TURNS)
    lines = [line.partition(" at ")[0] for line in site.run("logs", "run").out.splitlines()]
    marks = [f"rankrun: attempt {attempt} began" for attempt in (0, 1)]
    assert lines == [marks[0], *lines_of(0), marks[1], *lines_of(1)]
    alone = site.run("logs", "run", "--rank", 0)
    assert alone.out == (site.directory / "run/rank-0.log").read_text()
    assert marks[1] in alone.err
    stamps = re.findall(f"(?m)^({STAMP})\\[", site.run("logs", "run", "--timestamps").out)
    assert len(stamps) == 8 and sorted(stamps) == stamps and stamps[0] < stamps[-1]


def test_the_order_survives_a_cut(here):
    flood = "[ $RANKRUN_ATTEMPT = 1 ] || seq 100000; "
    here.run(
        "-n",
        2,
        "--run-dir",
        "run",
        "--restarts",
        1,
        "--log-limit",
        "256K",
        "sh",
        "-c",
        flood + TURNS,
    )
    out = here.run("logs", "run").out
    assert "bytes are left out here" in out
    assert [line for line in out.splitlines() if " turn " in line][-4:] == lines_of(1)


def test_timestamps_change_what_is_shown_and_not_the_ranks_logs(here):
    job = here.run("-n", 1, "--timestamps", "--log", "all.log", "--run-dir", "run", "echo", "hello")
    assert re.fullmatch(STAMP + "hello\n", job.out)
    assert re.fullmatch(STAMP + "hello\n", (here.directory / "all.log").read_text())
    assert (here.directory / "run/rank-0.log").read_text() == "hello\n"
    assert re.fullmatch(STAMP + "hello\n", here.run("logs", "run").out)


def test_following_returns_the_runs_status(here):
    here.run("-n", 1, "--run-dir", "run", "sh", "-c", "exit 7", status=7)
    here.run("logs", "run")
    here.run("logs", "-f", "run", status=7)


def test_a_log_file_gets_few_lines_of_a_bar(here):
    program = "for i in $(seq 300); do printf '\\r%s/300' $i; sleep 0.001; done; echo; echo done"
    job = here.run("-n", 2, "--log", "all.log", "--run-dir", "run", "sh", "-c", program)
    for text in (job.out, (here.directory / "all.log").read_text(), here.run("logs", "run").out):
        own = [line for line in text.splitlines() if line.startswith("[1]")]
        assert own[-2:] == ["[1] 300/300", "[1] done"] and len(own) <= 5
    assert (here.directory / "run/rank-1.log").read_bytes().count(b"\r") == 300
