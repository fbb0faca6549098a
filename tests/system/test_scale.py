"""Many agents on this machine. A script stands in for ssh; the agents and ranks are real."""

import re
import signal

import pytest

# With process ids of its own, an agent does not read all the others in /proc.
SSH = """
    #!/bin/sh
    for command; do :; done
    exec unshare --pid --fork --mount-proc --kill-child sh -c "$command"
"""
RANK = '[ "$RANK" != 77 ] || trap "echo bad batch >&2; exit 7" USR1; echo up; sleep 600 & wait'
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.mark.parametrize("hosts", [40, pytest.param(500, marks=pytest.mark.full)])
def test_one_failure_among_many_ranks_gives_one_short_verdict(here, hosts):
    here.write("bin/ssh", SSH)
    options = ["-H", f"node[1-{hosts}]:8", "--ssh-persist", 0, "--agent-path", here.binary]
    job = here.start(
        *options,
        *("sh", "-c", f"trap '' USR1; {RANK}"),
        env={"PATH": f"{here.directory}/bin:/usr/bin:/bin:/usr/sbin"},
        wrapper=ISOLATED,
    )
    job.wait_for_output("] up", hosts * 8).signal(signal.SIGUSR1).wait(7)
    assert re.search(r"rank 77 on node10 exited with status 7\n.*\n(.*\n)?  \| bad batch", job.err)
    assert f"ranks 0-76,78-{hosts * 8 - 1}: stopped by rankrun" in job.err
    assert len(job.whole_err.splitlines()) < 15
    job.assert_nothing_left()
