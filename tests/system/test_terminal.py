"""What a person sees and types at a terminal."""

import pytest
from harness import wait_for

XTERM = {"TERM": "xterm"}


def test_tqdm_bars_keep_a_row_each_below_the_finished_lines(site, terminal):
    site.write(
        "bars.py",
        """
        import os, time, tqdm
        def until(name):
            while not os.path.exists(name): time.sleep(0.01)
        with tqdm.tqdm(total=4, mininterval=0, ascii=True) as bar:
            bar.update(2)
            until("speak")
            os.write(1, b"news\\n")
            until("finish")
            bar.update(2)
        """,
    )
    job = site.start(*site.ranks(2), "-q", "bars.py", env=XTERM, **terminal.streams)
    for rank in (0, 1):
        terminal.wait_for(f"[{rank}]  50%|#####     |")
    site.write("speak", "")
    for rank in (0, 1):
        terminal.wait_for(f"[{rank}] news")
    site.write("finish", "")
    job.wait()
    rows = [row[:20] for row in terminal.rows()]
    assert sorted(rows[:2]) == ["[0] news", "[1] news"]
    assert sorted(rows[2:]) == ["[0] 100%|##########|", "[1] 100%|##########|"]


def test_nested_bars_overwrite_nothing(here, terminal):
    here.write(
        "bars.py",
        """
        import os, tqdm
        os.write(2, b"first\\n")
        for epoch in tqdm.trange(2, mininterval=0):
            for batch in tqdm.trange(50, mininterval=0, leave=False):
                pass
        os.write(2, b"last\\n")
        """,
    )
    job = here.start("-n", 2, "-q", "bars.py", env=XTERM, **terminal.streams)
    wait_for(lambda: terminal.rows() and not job.is_running())
    for rank in (0, 1):
        own = [row for row in terminal.rows() if row.startswith(f"[{rank}]")]
        assert (own[0], own[-1]) == (f"[{rank}] first", f"[{rank}] last")
        assert len(own) < 8


def test_pdb_in_rank_0(site, terminal):
    site.write(
        "debug.py", "import os\nanswer = 42\nif os.environ['RANK'] == '0': breakpoint()\npass\n"
    )
    job = site.start(*site.ranks(2), "-q", "debug.py", env=XTERM, **terminal.streams)
    terminal.wait_for("[0] (Pdb)")
    terminal.type("p answer\n")
    terminal.wait_for("[0] 42")
    terminal.type("c\n")
    job.wait()
    assert "[0] (Pdb) p answer" in terminal.rows()


@pytest.mark.parametrize(
    ("env", "coloured"),
    [(XTERM, True), (XTERM | {"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour(here, terminal, env, coloured):
    here.run("-n", 2, "sh", "-c", "echo hi; exit 1", env=env, status=1, **terminal.streams)
    terminal.wait_for("full log")
    assert (b"\033[" in terminal.bytes) == coloured


def test_job_control_from_a_shell(here, terminal):
    here.write(
        "reader", '#!/bin/sh\necho up; [ $RANK = 0 ] && read -r x && echo "read $x"; exec sleep 600'
    )
    shell = ["sh", "-c", "exec bash --norc -i"]
    job = here.start(wrapper=shell, env=XTERM | {"PS1": "$ ", "HISTFILE": ""}, **terminal.streams)
    steps = [
        ("./rankrun -n 2 ./reader\n", "[0] up"),
        ("\x1a", "Stopped"),
        ("bg; jobs; echo step$((1))\n", "step1"),
        ("fg; echo status $?\n", "./reader"),
    ]
    for keys, reply in steps:
        terminal.type(keys)
        terminal.wait_for(reply)
    terminal.type("hello\n")
    terminal.wait_for("[0] read hello")
    terminal.type("\x03")
    terminal.wait_for("status 130")
    assert "Ctrl-Z suspends rankrun but not the job" in "".join(terminal.rows())
    assert [each.name for each in job.processes()] == ["bash"]
