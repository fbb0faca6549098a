"""A Slurm allocation in the lab, held as a user's shell inside salloc would hold it."""

import subprocess

from . import PATIENCE, wait_for
from .lab import CLUSTER


class Allocation:
    def __init__(self, lab, *request):
        self.lab = lab
        holder = ["sh", "-c", "env | grep ^SLURM_; echo; cat"]
        self.process = subprocess.Popen(
            [CLUSTER, "on", "trainer@head", "salloc", "-Q", "--no-kill", *request, *holder],
            env=lab.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        lines = iter(lambda: self.process.stdout.readline().rstrip("\n"), "")
        self.env = dict(line.split("=", 1) for line in lines)
        self.id = self.env["SLURM_JOB_ID"]

    def close(self):
        self.process.communicate(timeout=PATIENCE)
        wait_for(lambda: self.id not in self.lab.queue(), "Slurm to take the nodes back")
