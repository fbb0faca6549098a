"""Breakpoints on any rank, in the foreground and through attach."""

import json
import signal
import subprocess

import pytest
from harness import TOOLS, wait_for
from harness.submitted import Submitted

PROGRAM = """
    import builtins, os, sys
    secret = 40 + int(os.environ["RANK"])
    say, builtins.print = print, lambda *_, **__: None  # as on all but the first rank of many
    if os.environ["RANK"] in sys.argv[1]:
        breakpoint()
    say("went on with", secret)
"""


def type_into(job, text):
    job.process.stdin.write(text.encode())
    job.process.stdin.flush()


def test_the_prompt_appears_in_the_foreground(site, terminal):
    site.write("train.py", PROGRAM)
    job = site.start(*site.ranks(2), "--show-ranks", 0, "train.py", 1, **terminal.streams)
    terminal.wait_for("[1] (Pdb)")
    terminal.wait_for(f"rank 1 on {site.host_of(1, 2)} is at a breakpoint, at ")
    terminal.type("p secret\n")
    wait_for(lambda: any(row.split()[-1] == "41" for row in terminal.rows()))
    terminal.type("secret = 7\nc\n")
    terminal.wait_for("went on with 7")
    job.wait(0)


def test_ctrl_d_leaves_interact_and_the_prompt_goes_on(here, terminal):
    job = here.start("-n", 2, here.write("train.py", PROGRAM), 1, **terminal.streams)
    terminal.wait_for("[1] (Pdb)")
    terminal.type("interact\nsecret + 100\n")
    terminal.wait_for("141")
    terminal.type("\x04")
    terminal.wait_for("now exiting")
    terminal.type("c\n")
    job.wait(0)


def test_ranks_that_stop_together_take_turns(here):
    here.write("train.py", PROGRAM)
    job = here.start("-n", 2, "train.py", "01", stdin=subprocess.PIPE).wait_for_output("-> ", 2)
    type_into(job, "secret *= 2\nc\nsecret *= 2\nc\n")
    job.wait(0)
    assert "went on with 80" in job.out and "went on with 82" in job.out
    assert sorted(each["rank"] for each in job.events if each["event"] == "breakpoint") == [0, 1]


@pytest.mark.parametrize(("commands", "status"), [("secret = 7\nc\n", 0), ("secret = 7", 1)])
@pytest.mark.parametrize("rank", [0, 1])
def test_commands_may_be_piped_in_beforehand(site, rank, commands, status):
    """At the end of its input pdb quits, as it does without rankrun."""
    site.write("train.py", PROGRAM)
    stdin = site.write("commands", commands).open()
    job = site.run(*site.ranks(2), "train.py", rank, stdin=stdin, status=status)
    assert "BdbQuit" in job.err if status else "went on with 7" in job.out


def test_attach_reaches_a_detached_run_which_is_not_hung_meanwhile(site):
    """Rank 0 shows progress for as long as Python takes to bring rank 1 to the breakpoint."""
    site.write("train.py", PROGRAM)
    script = """
        [ $RANK = 0 ] || exec python3 train.py 1
        until echo busy; grep -qs Pdb run/rank-1.log; do sleep 0.1; done
    """
    options = ["--detach", "--run-dir", "run", "--hang-timeout", 3]
    site.run(*site.ranks(2), *options, "sh", "-c", script)

    def ask():
        return json.loads(site.run("ps", "--json", "run").out)

    (warning,) = wait_for(lambda: ask()["health"]["warnings"])
    assert (warning["event"], warning["rank"]) == ("breakpoint", 1)
    assert "--rank 1'" in warning["message"]
    wait_for(lambda: min(rank["silent_ms"] or 0 for rank in ask()["ranks"]) > 4000)
    commands = site.write("commands", "p secret\nsecret = 7\n")
    assert "(Pdb) 41\n" in site.run("attach", "run", "--rank", 1, stdin=commands.open()).out
    commands.write_text("c")
    site.run("attach", "run", stdin=commands.open())
    site.run("wait", "run")
    assert site.run("logs", "run", "--rank", 1).out.endswith("went on with 7\n")


def test_attach_reaches_a_submitted_run(remote):
    remote.write("train.py", PROGRAM)
    run = Submitted(remote, "-N", 2, "train.py", 1)
    attached = remote.start("attach", run.id, env=run.env, stdin=subprocess.PIPE)
    attached.wait_for_output("is at a breakpoint").wait_for_output("[1] (Pdb) ")
    type_into(attached, "secret = 7\nc\n")
    assert "went on with 7" in attached.wait(0).out
    run.assert_queue_empties()


@pytest.mark.parametrize("options", [[], ["--rank", 0]])
def test_attach_types_to_the_role_whose_prompt_it_shows(here, options):
    """Both roles have a rank 0. Role b stops first, and the prompt of role a is shown first."""
    here.write("train.py", PROGRAM)
    late = "until [ -e go ]; do sleep 0.02; done; exec python3 train.py 0"
    roles = {"a": {"command": ["sh", "-c", late]}, "b": {"command": ["python3", "train.py", "0"]}}
    job_file = here.write("job.yaml", json.dumps({"roles": roles}))
    here.run("-f", job_file, "-n", 1, "--bind", "none", "--detach", "--run-dir", "run")
    wait_for(lambda: here.run("logs", "run").out.count("(Pdb)") == 1)
    here.write("go", "")
    wait_for(lambda: here.run("logs", "run").out.count("(Pdb)") == 2)
    attached = here.start("attach", "run", *options, stdin=subprocess.PIPE)
    attached.wait_for_output("[a:0] (Pdb) ")
    type_into(attached, "secret = 7\nc\n")
    attached.wait_for_output("went on with 7").wait_for_output("[b:0] (Pdb) ")
    type_into(attached, "c\n")
    attached.wait(0)
    assert (here.directory / "run/roles/a/rank-0.log").read_text().endswith("went on with 7\n")
    assert (here.directory / "run/roles/b/rank-0.log").read_text().endswith("went on with 40\n")


def test_attach_passes_over_a_rank_that_has_gone_on_silently(here):
    program = """
        import os, time
        breakpoint()
        open("past-" + os.environ["RANK"], "w").close()
        while not os.path.exists("past-1"): time.sleep(0.01)
    """
    here.run("-n", 2, "--detach", "--run-dir", "run", here.write("train.py", program))
    wait_for(lambda: here.run("logs", "run").out.count("(Pdb)") == 2)
    here.run("attach", "run", stdin=here.write("commands", "c\nc\n").open())
    here.run("wait", "run")
    assert (here.directory / "past-0").exists()


def test_attach_follows_the_console_and_returns_the_status(here):
    program = "seq 100; until [ -e go ]; do sleep 0.02; done; echo last; exit 7"
    here.run("-n", 1, "--detach", "--run-dir", "run", "sh", "-c", program)
    wait_for(lambda: "100" in here.run("logs", "run").out)
    attached = here.start("attach", "run").wait_for_output("100")
    here.write("go", "")
    assert attached.wait(7).out.split() == [*map(str, range(91, 101)), "last"]
    assert "exited with status 7" in attached.err
    assert "one rank" in here.run("attach", "run", "--rank", "0-1", status=125).err


def test_ctrl_c_at_the_prompt_ends_the_job(here):
    here.write("train.py", PROGRAM)
    job = here.start("-n", 2, "--grace", 600, "train.py", 1).wait_for_output("(Pdb)")
    job.signal(signal.SIGINT).wait(130).assert_nothing_left()


DISTRIBUTED = """
    import torch.distributed as dist
    dist.init_process_group("gloo")
    secret = 40 + dist.get_rank()
    dist.breakpoint(1)
    print("went on with", secret)
    dist.destroy_process_group()
"""


def test_torch_distributed_breakpoint(remote):
    words = [
        "-H",
        "node[1-2]",
        "--venv",
        TOOLS / "frameworks",
        remote.write("train.py", DISTRIBUTED),
    ]
    job = remote.start(*words, stdin=subprocess.PIPE).wait_for_output("[1] (Pdb)")
    type_into(job, "up\np secret\nc\n")
    job.wait(0)
    assert "(Pdb) 41\n" in job.out and "[0] went on with 40" in job.out
