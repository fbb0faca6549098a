"""Start-up on 16 hosts of the lab cluster."""

import shutil
import time
from pathlib import Path

from lab import running_lab, time_on_head
from launchers import Row, medians, milliseconds

HOSTS = ",".join(f"node{number + 1}" for number in range(16))
FORGET_AGENTS = "hosts/*/users/trainer/.cache"
COMMANDS = {
    "Hydra": f"mpiexec.hydra -iface eth0 -hosts {HOSTS} -n 16",
    "bare": "/shared/bare-ssh",
    "the very first time, sending the agent": f"/shared/rankrun -H {HOSTS} --ssh-persist 1",
    "on new connections": f"/shared/rankrun -H {HOSTS} --ssh-persist 1",
    "on kept connections": f"/shared/rankrun -H {HOSTS} --ssh-option SetEnv=KEPT=1",
}


BARE_SSH = """#!/bin/sh
for i in $(seq 16); do
    ssh -o ControlMaster=auto -o ControlPath=/tmp/bare-%C -o ControlPersist=60 "node$i" "$1" &
done
wait
"""


def time_case(lab: Path, case: str) -> float:
    if "first" in case:
        for cache in lab.glob(FORGET_AGENTS):
            shutil.rmtree(cache)
    took = time_on_head(lab, f"{COMMANDS[case]} /bin/true")
    if "--ssh-persist 1" in COMMANDS[case]:
        time.sleep(2.5)  # until its connections are gone
    return took


def ssh(scratch: Path) -> list[Row]:
    with running_lab(scratch, "16") as lab:
        (lab / "shared/bare-ssh").write_text(BARE_SSH)
        (lab / "shared/bare-ssh").chmod(0o755)
        for case in ("bare", "on kept connections"):
            time_case(lab, case)
        took = medians(COMMANDS, 7, lambda case: time_case(lab, case))
    hydra, bare = took.pop("Hydra"), took.pop("bare")
    return [
        Row(
            f"16 hosts over ssh, {case}",
            {"rankrun": milliseconds(seconds), "Hydra": milliseconds(hydra)},
            f"{seconds / hydra:.2f}x Hydra's time"
            + (f"; ssh alone takes {milliseconds(bare)}" if "kept" in case else ""),
        )
        for case, seconds in took.items()
    ]
