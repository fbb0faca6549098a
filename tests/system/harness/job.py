"""One running rankrun, and all that it has started."""

import contextlib
import json
import os
import re
import signal
import subprocess

from . import PATIENCE, processes, wait_for


class Job:
    def __init__(self, command, env, directory, binary, **streams):
        self.directory = directory
        self.binary = str(binary)
        self.mark = f"TEST_JOB={directory}\0".encode()
        with (directory / "out").open("wb") as out, (directory / "err").open("wb") as err:
            defaults = {
                "stdin": subprocess.DEVNULL,
                "stdout": out,
                "stderr": err,
                "preexec_fn": os.setpgrp,
            }
            self.process = subprocess.Popen(command, env=env, **(defaults | streams))

    @property
    def out_bytes(self):
        return (self.directory / "out").read_bytes()

    @property
    def out(self):
        return self.out_bytes.decode(errors="replace")

    @property
    def whole_err(self):
        return (self.directory / "err").read_bytes().decode(errors="replace")

    @property
    def err(self):
        """Less the lines that depend on the size and the load of the machine."""
        slow_start = r"(?:the hosts are ready, but|still waiting for) .*--start-timeout\)"
        lines = rf"warning: .* ranks share \d+ cores?|{slow_start}"
        return re.sub(f"rankrun: (?:{lines})\n", "", self.whole_err)

    @property
    def lines(self):
        return sorted(self.out.splitlines())

    @property
    def run_dir(self):
        (only,) = (path for path in (self.directory / "rankrun").iterdir() if not path.is_symlink())
        return only

    @property
    def record(self):
        return json.loads(self.stored("run.json"))

    def stored(self, name):
        """Files are written in the background, so a running job may not have made one yet."""
        wait_for((self.run_dir / name).exists, name)
        return (self.run_dir / name).read_bytes()

    def log(self, rank):
        return self.stored(f"rank-{rank}.log")

    def wait(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.err or self.out
        return self

    def is_running(self):
        return self.process.poll() is None

    def wait_for_output(self, text, count=1):
        def seen():
            alive = self.is_running()
            found = (self.out + self.err).count(text) >= count
            assert found or alive, f"it ended without saying {text!r}:\n{self.out}{self.err}"
            return found

        wait_for(seen, f"{count} times {text!r}")
        return self

    def is_rankrun(self, process):
        """A host's agent is a copy of the binary, and its login has marked it."""
        site_mark = f"TEST_SITE={self.directory.parent}\0".encode()
        return process.program == self.binary or (
            process.name.startswith("rankrun")
            and (site_mark in process.environment or self.mark in process.environment)
        )

    def processes(self):
        """Kept ssh connections are not the job's."""
        return [
            process
            for process in processes.everyone()
            if (self.mark in process.environment or self.is_rankrun(process))
            and not (process.name == "ssh" and b"[mux]" in process.arguments)
        ]

    def controller(self):
        """The started process, or a wrapper's child. A child may have the lower process id."""

        def find():
            ours = [each for each in self.processes() if each.program == self.binary]
            started = [each for each in ours if each.pid == self.process.pid]
            children = [each for each in ours if each.parent == self.process.pid]
            return next(iter(started + children), None)

        return wait_for(find, "the controller")

    def rank(self, number):
        """A process shows no variables while it is in exec."""
        wanted = f"\0RANK={number}\0".encode()

        def find():
            everything = {each.pid: each for each in self.processes()}
            return [
                each
                for each in everything.values()
                if wanted in b"\0" + each.environment
                and each.parent in everything
                and not each.is_preloader
                and self.is_rankrun(everything[each.parent])
            ]

        return wait_for(find, f"rank {number}")[0]

    def agent(self, rank):
        return processes.read(self.rank(rank).parent)

    def keeper(self, rank):
        return processes.read(self.agent(rank).parent)

    def signal(self, number):
        os.kill(self.controller().pid, number)
        return self

    def suspend(self):
        """As Ctrl-Z does."""
        self.signal(signal.SIGTSTP)
        wait_for(lambda: self.controller().state == "T", "rankrun to stop")
        return self

    def resume(self):
        os.killpg(self.process.pid, signal.SIGCONT)
        return self

    @property
    def events(self):
        return [json.loads(line) for line in self.stored("events.jsonl").splitlines()]

    def assert_nothing_left(self):
        left = [(each.name, each.state, each.arguments) for each in self.processes()]
        assert left == [], left

    def wait_until_nothing_left(self):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.processes())
        self.assert_nothing_left()

    def kill_everything(self):
        for process in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout):
            if stream:
                stream.close()
