"""What is installed beside the binary, and the packages."""

import re
import subprocess

import pytest
from harness import REPO, TOOLS
from harness.site import BINARY

BASH = (
    'eval "$(./rankrun completion bash)"; COMP_WORDS=(rankrun $1);'
    " COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
    ' _rankrun; echo "${COMPREPLY[@]}"'
)
FISH = './rankrun completion fish | source; complete -C "rankrun $argv"'


def output(*words, **options):
    return subprocess.check_output(words, text=True, **options)


def test_install_brings_the_manual_and_the_licences(here):
    output("cmake", "--install", BINARY.parent, "--prefix", here.directory / "prefix")
    share = here.directory / "prefix/share"
    assert (share / "man/man1/rankrun.1").read_text().count("\\fB\\-\\-hang\\-timeout TIME") == 1
    assert (share / "rankrun/sites/frontier.yaml").exists()
    assert len(list(share.glob("doc/rankrun/licences/lib*"))) == 6
    assert len(list(share.glob("*/*/*rankrun*"))) == 4


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("--hang", "--hang-timeout"),
        ("--engine sl", "slurm"),
        ("torchr", "torchrun"),
        ("torchrun --nproc", "--nproc-per-node"),
    ],
)
@pytest.mark.parametrize("shell", [["bash", "-c", BASH, "-"], ["fish", "-c", FISH, "--"]])
def test_completion(here, shell, typed, offered):
    env = {"PATH": f"{here.directory}:/usr/bin:/bin", "HOME": here.directory}
    assert output(*shell, typed, cwd=here.directory, env=env).split()[0] == offered


def test_zsh_takes_its_completion(here):
    here.write("functions/_rankrun", here.run("completion", "zsh").out)
    script = (
        "fpath+=$PWD/functions; autoload compinit; compinit -u -D; _arguments() { print"
        " -l -- $@ }; $_comps[rankrun]"
    )
    said = output("zsh", "-fc", script, cwd=here.directory)
    assert "*--label[Start lines with" in said and ":value:(rank host none)" in said


@pytest.mark.full
def test_the_tarballs_binary_needs_no_more_than_glibc_2_28(here):
    output(REPO / "scripts/package")
    (tarball,) = REPO.glob("build/packages/*x86_64.tar.gz")
    output("tar", "-xf", tarball, "--strip-components=1", "-C", here.directory)
    here.binary = here.directory / "bin/rankrun"
    versions = re.findall(r"GLIBC_2\.(\d+)", output("objdump", "-T", here.binary))
    assert max(map(int, versions)) <= 28
    assert here.run("-n", 2, "echo", "a").lines == ["[0] a", "[1] a"]


@pytest.mark.full
def test_pip_installs_it_from_git_and_it_trains(here):
    output("/usr/bin/python3", "-m", "venv", here.directory / "venv")
    output(here.directory / "venv/bin/pip", "install", "-q", f"git+file://{REPO}")
    here.binary = here.directory / "venv/bin/rankrun"
    script = here.directory / "venv/share/doc/rankrun/examples/ddp/train.py"
    job = here.run("-n", 2, "--venv", TOOLS / "torch", script, "--steps", 20)
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights))) == (2, 1)
