"""What the system tests share."""

import subprocess
import time
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
PATIENCE = 60
HAS_GPU = subprocess.getoutput("nvidia-smi -L").startswith("GPU")


def wait_for(condition, what="the condition"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value
