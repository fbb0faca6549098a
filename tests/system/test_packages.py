"""What is installed beside the binary, and the packages."""

import re
import shutil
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
    pages = {path.stem: path for path in share.glob("man/man1/*.1")}
    assert pages["rankrun-run"].read_text().count("\\fB\\-\\-hang\\-timeout TIME") == 1
    named = re.findall(r"\.BR rankrun\\-(\w+)", pages["rankrun"].read_text())
    assert set(pages) == {"rankrun", *(f"rankrun-{name}" for name in named)}
    assert {path.stat().st_mode & 0o777 for path in pages.values()} == {0o644}
    assert (share / "rankrun/sites/frontier.yaml").exists()
    assert len(list(share.glob("doc/rankrun/licences/lib*"))) == 6
    assert len(list(share.glob("*/*/*rankrun*"))) == len(pages) + 4


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("--hang", "--hang-timeout"),
        ("--engine sl", "slurm"),
        ("torchr", "torchrun"),
        ("torchrun --nproc_", "--nproc_per_node"),
        ("mpiexec -pern", "-pernode"),
        ("accelerate launch --no", "--no_python"),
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
    foreign = f"words=(rankrun torchrun); PREFIX=--; compadd() {{ print -l -- $@ }}; {script}"
    assert "--nproc-per-node\n" in output("zsh", "-fc", foreign, cwd=here.directory)


def unpack(site, machine):
    output(REPO / "scripts/package", machine)
    (tarball,) = REPO.glob(f"build/packages/*{machine}.tar.gz")
    output("tar", "-xf", tarball, "--strip-components=1", "-C", site.directory)
    symbols = output("readelf", "--wide", "--dyn-syms", site.directory / "bin/rankrun")
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 28
    return TOOLS / f"glibc-{machine}/{machine}-conda-linux-gnu/sysroot"


@pytest.mark.full
def test_the_tarball_runs_on_glibc_2_28_alone_and_the_deb_installs(here):
    shutil.copytree(
        unpack(here, "x86_64") / "lib64",
        here.directory / "lib64",
        symlinks=True,
        ignore=shutil.ignore_patterns("*.a", "gconv", "locale"),
    )
    script = """
        mkdir proc dev; mount --rbind /proc proc; mount --rbind /dev dev
        HOME=/ exec chroot . /bin/rankrun -n 2 /lib64/libc.so.6
    """
    said = output("unshare", "--mount", "sh", "-ec", script, cwd=here.directory)
    assert said.count("stable release version 2.28") == 2

    (package,) = REPO.glob("build/packages/*amd64.deb")
    root = here.write("root/var/lib/dpkg/status", "").parents[3]
    output("dpkg", f"--root={root}", f"--log={root}/log", "--force-depends", "-i", package)
    here.binary = root / "usr/bin/rankrun"
    assert here.run("-n", 2, "echo", "a").lines == ["[0] a", "[1] a"]


@pytest.mark.full
def test_for_arm64_the_unit_tests_pass_and_the_binary_plans_under_qemu(here):
    qemu = ["qemu-aarch64", "-L", unpack(here, "aarch64"), here.directory / "bin/rankrun"]
    options = ["--topology", here.write("a.xml", output("lstopo-no-graphics", "--of", "xml"))]
    assert "4 ranks" in output(*qemu, "plan", *options, "-H", "a:2,b:2", "true")


@pytest.mark.full
@pytest.mark.parametrize("source", ["git", "wheel"])
def test_pip_installs_it_and_it_trains(here, source):
    output("/usr/bin/python3", "-m", "venv", here.directory / "venv")
    pip, package = here.directory / "venv/bin/pip", f"git+file://{REPO}"
    if source == "wheel":
        output(pip, "wheel", "-q", "-w", here.directory, REPO)
        (package,) = here.directory.glob("*.whl")
    output(pip, "install", "-q", package)
    here.binary = here.directory / "venv/bin/rankrun"
    script = here.directory / "venv/share/doc/rankrun/examples/ddp/train.py"
    job = here.run("-n", 2, "--venv", TOOLS / "torch", script, "--steps", 20)
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights))) == (2, 1)
