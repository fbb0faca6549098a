"""Turns a test's command line into one with --preload."""

import re
import shutil

from . import REPO

VALUED = {
    name
    for line in re.findall(
        r"^ +(-\S+(?:, -\S+)*) [^\s-]", (REPO / "docs/options.md").read_text(), re.M
    )
    for name in line.split(", ")
}


def with_preload(arguments, directory):
    words = list(arguments)
    if not str(words[0]).startswith("-") and words[0] != "run":
        return words
    position = int(words[0] == "run")
    while str(words[position]).startswith("-") and words[position] not in ("--", "-m"):
        position += 2 if words[position] in VALUED else 1
    program = position + (words[position] == "--")
    if not re.search(r"\.py$|python3$|^-m$", str(words[program])):
        words.insert(program, shutil.copy(REPO / "tests/system/programs/become.py", directory))
    words[position:position] = ["--preload", "json"]
    return words
