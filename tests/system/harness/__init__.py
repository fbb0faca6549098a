"""What the system tests share."""

import os
import subprocess
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
TOOLS = (REPO / "build/tools").resolve()
# Only a failing test waits so long. The longest waits take 45 s on a busy machine.
PATIENCE = int(os.environ.get("TEST_PATIENCE", "120"))
IS_FULL = bool(os.environ.get("TEST_FULL"))
HAS_GPU = subprocess.getoutput("nvidia-smi -L").startswith("GPU")


def wait_for(condition, what="the condition"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value
