"""One elastic torchrun on each rank. Together they make one world, whichever has rank 0."""

import pytest
from harness import TOOLS

WORKER = """
    import os, time
    print(os.environ["RANK"], "of", os.environ["WORLD_SIZE"], flush=True)
    time.sleep(600)
"""
# torchrun gives rank 0 to the launcher with the lowest process id, which here joins late.
SCRIPT = """
    #!/bin/sh
    (until [ -e more ]; do sleep 0.02; done; exec torchrun --standalone other.py) &
    [ $RANK = 1 ] || until [ -e go ]; do sleep 0.02; done
    exec torchrun --redirects 1 --tee 1 --nnodes 1:2 --monitor_interval 1 --rdzv_backend c10d \\
        --rdzv_endpoint $MASTER_ADDR:$MASTER_PORT --rdzv_conf last_call_timeout=1 train.py
"""


@pytest.mark.full
def test_a_launcher_that_joins_late_may_take_rank_0(here):
    """The launchers of other.py come last. Their refusal shows that rankrun has looked again."""
    here.write("train.py", WORKER)
    here.write("other.py", WORKER)
    here.write("train.sh", SCRIPT)
    env = {"PATH": f"{TOOLS}/torch/bin:/usr/bin:/bin", "TMPDIR": here.directory}
    job = here.start("-n", 2, "./train.sh", env=env).wait_for_output(" of 1\n")
    here.write("go", "")
    job.wait_for_output(" of 2\n", 2)
    here.write("more", "")
    assert " -u other.py\n" in job.wait(125).err
