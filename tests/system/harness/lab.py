"""Drives tests/lab/cluster."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from . import REPO, TOOLS, wait_for

CLUSTER = REPO / "tests/lab/cluster"
STAND_INS = REPO / "tests/stand-ins"
TRAINER_ID = 4242


def why_unavailable():
    if os.geteuid() != 0:
        return "the lab cluster needs root"
    trial = subprocess.run(
        ["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True, text=True
    )
    return f"cannot make namespaces: {trial.stderr.strip()}" if trial.returncode else None


class Lab:
    def __init__(self, nodes):
        self.directory = Path(tempfile.mkdtemp(prefix="lab-", dir="/tmp"))
        self.shared = self.directory / "shared"
        self.nodes = [f"node{number + 1}" for number in range(nodes)]
        self.env = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "LAB_DIR": str(self.directory),
            "LAB_SSHD": str(TOOLS / "sshd"),
            "LAB_SLURM": str(TOOLS / "slurm"),
            "LAB_EXPOSE": f"{TOOLS}:{STAND_INS}",
        }

    def cluster(self, *words):
        done = subprocess.run(
            [CLUSTER, *map(str, words)], env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def sh(self, host, script):
        """`host` is NAME for root, or trainer@NAME."""
        return self.cluster("on", host, "bash", "-ec", script)

    def home(self, host):
        return self.directory / "hosts" / host / "users/trainer"

    def write_home(self, host, name, text):
        path = self.home(host) / name
        path.write_text(text)
        os.chown(path, TRAINER_ID, TRAINER_ID)

    def estrange(self, password):
        """Leaves no user with a key, and gives each host its own host key and a password."""
        hashed = subprocess.check_output(["openssl", "passwd", "-6", password], text=True).strip()
        for host in ("head", *self.nodes):
            self.sh(
                host,
                f"""
                rm -r /users/trainer/.ssh /etc/ssh/ssh_known_hosts /etc/ssh/lab_host_key*
                sed -i 's|^trainer:[*]|trainer:{hashed}|' /etc/shadow
                sed -i /^AuthenticationMethods/d /etc/ssh/sshd_config
                ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/lab_host_key
                old=$(cat /run/sshd.pid); kill $old; while [ -e /proc/$old ]; do sleep 0.01; done
                {self.directory}/sshd -E /var/log/sshd
                until [ -s /run/sshd.pid ]; do sleep 0.01; done
                """,
            )

    def start_sshd(self, host, port, *options):
        """Another server beside the host's own. The options beat its configuration."""
        words = [self.directory / "sshd", "-p", port, "-o", f"PidFile=/run/sshd{port}.pid"]
        words += [word for option in options for word in ("-o", option)]
        self.sh(
            host,
            f"{shlex.join(map(str, words))}; until [ -s /run/sshd{port}.pid ]; do sleep 0.01; done",
        )

    def firewall(self, host, rule):
        """An nftables rule for the packets that reach the host."""
        chain = f"chain c {{ type filter hook input priority 0; {rule}; }}"
        self.cluster("on", host, "nft", f"table inet t {{ {chain}; }}")

    def queue(self):
        """The state of each Slurm job that is not over, by its id."""
        return dict(line.split() for line in self.sh("head", "squeue -h -o '%i %T'").splitlines())

    def empty_queue(self):
        """A run ends before its Slurm job, which would hold a node during the next test."""
        if jobs := self.queue():
            self.sh("head", f"scancel --quiet {' '.join(jobs)} || true")
            wait_for(lambda: not self.queue(), "the queue to be empty")

    def logins(self, host):
        return (
            (self.directory / "hosts" / host / "log/sshd").read_text().count("Accepted publickey")
        )
