"""Each command's help and manual page."""

import re
import shlex
import subprocess

import pytest
from harness import REPO

TABLE = (REPO / "src/cli/command_table.c").read_text()
OWN = re.findall(r'^    \{"(\w+)", "', TABLE, re.M)
LAUNCHERS = re.findall(r'^    LAUNCHER\("(\w+)"', TABLE, re.M)


def options_in(text):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))


def test_the_overview_fits_one_screen_and_names_every_command(here):
    text = here.run("help").out
    assert text == here.run("--help").out == here.run("-h").out
    assert len(text.splitlines()) < 24
    assert max(map(len, text.splitlines())) <= 80
    assert {"run", "version", "torchrun"} <= {*OWN, *LAUNCHERS} <= set(text.split())


@pytest.mark.parametrize("command", OWN)
def test_a_command_has_its_own_help_with_examples_first(here, command):
    text = here.run("help", command).out
    assert text == here.run(command, "--help").out == here.run(command, "-h").out
    assert text == here.run("--help", command).out
    assert text.startswith(f"Usage: rankrun {command}")
    assert re.findall(r"^(\w[\w ]*):$", text, re.M)[0] == "Examples"
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", LAUNCHERS)
def test_help_for_a_launcher_is_that_commands_own(here, command):
    assert here.run("help", command).out == here.run(command, "--help").out


@pytest.mark.parametrize(
    ("command", "listed", "left_out"),
    [
        ("run", "--ranks --detach --restarts", "--topology --vary --yes --tail"),
        ("plan", "--ranks --topology", "--restarts --log --detach"),
        ("submit", "--dry-run --until-done --partition", "--detach --node-rank"),
        ("trust", "--yes --hosts --ssh-port", "--ranks --venv --partition"),
        ("sync", "--delete --exclude-path --hosts", "--ranks --setup --restarts"),
        ("exec", "--hosts --venv --setup", "--ranks --bind --hang-timeout"),
        ("ps", "--all --stacks --json", "--hosts --follow"),
        ("report", "--metric --baseline", "--vary --hosts"),
    ],
)
def test_help_lists_only_the_options_that_matter(here, command, listed, left_out):
    found = options_in(here.run("help", command).out)
    assert found & {*listed.split(), *left_out.split()} == set(listed.split())


def test_every_option_is_in_the_help_of_a_command_that_takes_it(here):
    seen = set()
    for command in OWN:
        text = here.run("help", command).out
        seen |= options_in(text)
        # Only an option that the command takes gets as far as a complaint about its value.
        for option in options_in(text):
            words = [here.binary, command, f"{option}="]
            said = subprocess.run(words, env={}, capture_output=True, text=True).stderr
            assert re.search("the value is empty|takes no value", said), (command, said)
    assert seen == options_in(here.run("help", "all").out)


def test_every_example_parses(here):
    here.write("job.yaml", "command: train.py\nparams: {batch: 1}\n")
    text = here.run("help").out + here.run("help", "all").out
    lines = re.findall(r"^  rankrun ([^>\n]*)", text, re.M)
    assert len(lines) > len(OWN)
    for line in lines:
        words = shlex.split(line)
        # With these flags the whole line is read, and nothing is started.
        if words[0] in LAUNCHERS:
            words.insert(1 + (words[1] == "launch"), "--explain")
        elif words[0] not in ("completion", "schema", "help", "version"):
            words.insert(2 if words[:2] == ["submit", "bench"] else int(words[0] in OWN), "--help")
        assert here.run(*words).out, line


def test_a_manual_page_says_what_the_help_says(here):
    here.run("manual-pages", here.directory)
    assert len(list(here.directory.glob("*.1"))) == len(OWN + LAUNCHERS) + 1
    for command in OWN + LAUNCHERS:
        page = subprocess.run(
            ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", f"rankrun-{command}.1"],
            cwd=here.directory,
            capture_output=True,
            encoding="utf-8",
            check=True,
        )
        assert page.stderr == ""
        assert re.findall(r"^[A-Z]+$", page.stdout, re.M)[:4] == [
            "NAME",
            "SYNOPSIS",
            "DESCRIPTION",
            "EXAMPLES",
        ]
        text = here.run("help", command).out
        for words in [*re.findall(r"^  (rankrun .*)", text, re.M), *options_in(text)]:
            assert words in page.stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("submit -q long -N 2 a.py", "give --qos long"),
        ("submit job.sh", "job.sh has #SBATCH lines"),
        ("submit bash job.sh", "job.sh has #SBATCH lines"),
        ("submit -N 2 ./job.sh", "the #SBATCH lines of ./job.sh are not read"),
        ("submit -N 2 job.sh", "write ./job.sh"),
        ("submit -q true -N 2", "sbatch is not on PATH"),
    ],
)
def test_a_habit_of_sbatch_is_named_before_anything_is_queued(here, line, words):
    here.write("job.sh", "#!/bin/sh\n#SBATCH -N 2\ntrue")
    here.write("bin/true", "#!/bin/sh")
    assert words in here.refuse(*line.split(), env={"PATH": f"{here.directory}/bin"})


def test_an_assignment_in_the_programs_place_is_named_without_its_value(here):
    said = here.run("A=secret", "torchrun", "a.py", status=127).err
    assert "write -e A=VALUE" in said and "secret" not in said
