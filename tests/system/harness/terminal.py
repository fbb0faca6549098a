"""A pseudo-terminal, and an emulator that shows what a person would see on it."""

import fcntl
import os
import select
import termios

import pyte

from . import wait_for


def take_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(100, 40)
        self.emulator = pyte.ByteStream(self.screen)
        self.bytes = b""
        self.streams = {
            "stdin": self.slave,
            "stdout": self.slave,
            "stderr": self.slave,
            "preexec_fn": take_terminal,
        }

    def rows(self):
        while select.select([self.master], [], [], 0)[0]:
            data = os.read(self.master, 65536)
            self.bytes += data
            self.emulator.feed(data)
        return [row.rstrip() for row in self.screen.display if row.strip()]

    def wait_for(self, text):
        try:
            wait_for(lambda: any(text in row for row in self.rows()), repr(text))
        except AssertionError as error:
            raise AssertionError("\n".join([str(error), *self.rows()])) from None

    def type(self, text):
        os.write(self.master, text.encode())

    def close(self):
        os.close(self.master)
        os.close(self.slave)
