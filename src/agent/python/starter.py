"""Runs as "python -c THIS ARGUMENT...", and becomes "python ARGUMENT..." with a hook at start-up.

The hook is the zip file on descriptor 3. Only a running Python can tell whether it would be obeyed,
and knows the PYTHONPATH inside a container. To exit with a message means to start plainly.
Python 3.6 must be able to run this file, to say that it is too old.
"""

import os
import sys
import zipimport

HOOK = "/proc/self/fd/3"


def list_switches(words: "list[str]") -> str:
    """The letters of the interpreter's own options."""
    letters = ""
    rest = iter(words)
    for word in rest:
        if not word.startswith("-") or word in ("-", "--"):
            break
        for position, letter in enumerate(word[1:], 2):
            if letter in "cm":
                return letters
            letters += letter
            if letter in "WX-":
                if position == len(word) or letter == "-":
                    next(rest, None)
                break
    return letters


def read_own(name: str) -> "list[bytes]":
    with open(f"/proc/self/{name}", "rb") as file:
        return file.read().split(b"\0")[:-1]


def main() -> None:
    if sys.hexversion < 0x03080000:
        sys.exit("it takes Python 3.8 or later")
    ignores_hook = sys.flags.ignore_environment or sys.flags.no_site
    if ignores_hook or set(list_switches(sys.argv[1:])) & set("EIS"):
        sys.exit("with -E, -I or -S, Python runs no hook at start-up")
    zipimport.zipimporter(HOOK).get_source("sitecustomize")
    words = read_own("cmdline")
    end = len(words) - len(sys.argv) + 1
    # Not os.environ, in which Python may have changed the locale.
    env = dict(entry.partition(b"=")[::2] for entry in read_own("environ"))
    env[b"PYTHONPATH"] = b":".join(filter(None, [HOOK.encode(), env.get(b"PYTHONPATH")]))
    os.execve(sys.executable, words[: end - 2] + words[end:], env)


main()
