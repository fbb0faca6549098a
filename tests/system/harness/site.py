"""A place to run jobs: this machine, or the lab's head as a user who is not root."""

import os
import shutil
import tempfile
import textwrap
from pathlib import Path

from . import HAS_GPU, REPO
from .allocation import Allocation
from .engines import ENGINES
from .job import Job
from .lab import CLUSTER
from .preloading import with_preload

BINARY = REPO / os.environ.get("RANKRUN_BINARY", "build/rankrun")


def open_directory(parent=None):
    directory = Path(tempfile.mkdtemp(prefix="t-", dir=parent))
    directory.chmod(0o777)
    return directory


class Site:
    def __init__(self, lab=None, engine=None):
        self.lab = lab
        self.engine = ENGINES[engine or ("ssh" if lab else "local")]
        self.allocation = None
        self.login = "trainer@head"
        self.directory = open_directory(lab and lab.shared).resolve()
        self.binary = Path(shutil.copy(BINARY, self.directory / "rankrun"))
        self.cwd = self.directory
        self.jobs = []
        # An agent's stderr is seen by nobody while all goes well.
        self.sanitizer_env = {
            f"{name}_OPTIONS": f"log_path={self.directory}/sanitizer" for name in ("ASAN", "UBSAN")
        }
        self.sanitizer_env["ASAN_OPTIONS"] += ":verify_asan_link_order=0"  # for libfaketime
        for node in lab.nodes if lab else []:
            exports = "".join(
                f"export {name}={value}\n" for name, value in self.sanitizer_env.items()
            )
            lab.write_home(node, ".bashrc", f"{exports}export TEST_SITE={self.directory}\n")
        if self.engine.in_allocation:
            self.allocate("--nodelist=node[1-2]", "--nodes=2", "--cpus-per-task=8")

    def allocate(self, *request):
        """Later jobs are started inside the allocation."""
        self.allocation = Allocation(self.lab, *request)
        return self.allocation

    def ranks(self, count):
        """Options for that many ranks, over two hosts where there are hosts."""
        hosts = ["-H", "node[1-2]"] if self.lab and not self.allocation else []
        return ["-n", count, *hosts, *self.engine.options]

    def go_home(self):
        """Later jobs start in the head's home, which no other host sees."""
        self.cwd = "/users/trainer"

    def host_of(self, rank, count):
        if not self.lab:
            return os.uname().nodename
        return "node1" if rank < (count + 1) // 2 else "node2"

    def write(self, name, text, mode=0o755):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        path.chmod(mode)
        return path

    def start(self, *arguments, env=None, wrapper=(), **streams):
        if self.engine.preloads:
            arguments = with_preload(arguments, self.directory)
        # A test that means to have devices names its command.
        if (
            HAS_GPU
            and arguments
            and str(arguments[0]).startswith("-")
            and arguments[0] != "--version"
        ):
            arguments = ("--accelerator", "cpu", *arguments)
        directory = open_directory(self.directory)
        variables = {"PATH": "/usr/bin:/bin", "TEST_JOB": directory, "XDG_STATE_HOME": directory}
        variables |= self.allocation.env if self.allocation else {}
        variables |= (
            self.sanitizer_env | ({} if self.lab else {"HOME": self.directory}) | (env or {})
        )
        command = ["env", "-C", self.cwd, *(f"{name}={value}" for name, value in variables.items())]
        command += [*wrapper, self.binary, *arguments]
        if self.lab:
            command = [CLUSTER, "on", self.login, *command]
        command = [word if isinstance(word, bytes) else str(word) for word in command]
        outer_env = self.lab.env if self.lab else {"PATH": "/usr/bin:/bin"}
        self.jobs.append(Job(command, outer_env, directory, self.binary, **streams))
        return self.jobs[-1]

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).wait(status)

    def refuse(self, *arguments, status=125, **options):
        """Runs a job that must be refused, and returns what rankrun said."""
        job = self.run(*arguments, status=status, **options)
        assert job.out == ""
        assert not list(job.directory.glob("rankrun/*/rank-*.log")), "a rank was started"
        return job.err

    def close(self):
        for job in self.jobs:
            job.kill_everything()
        if self.allocation:
            self.allocation.close()
        reports = [path.read_text() for path in self.directory.glob("sanitizer.*")]
        shutil.rmtree(self.directory)
        # LeakSanitizer's helper complains when we kill the process that it is inspecting.
        assert not [
            report for report in reports if "SUMMARY" in report or "runtime error" in report
        ], reports
