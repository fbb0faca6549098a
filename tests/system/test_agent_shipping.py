"""Promise 7: nothing to install on the hosts."""

import shutil
from pathlib import Path

import pytest
from harness import REPO


def cached(lab, host):
    return list((lab.home(host) / ".cache/rankrun").iterdir())


def test_a_host_without_rankrun_or_its_libraries(own):
    libraries = [
        path
        for name in ("event", "hwloc", "udev", "jansson", "sodium")
        for path in Path("/usr/lib").glob(f"*/lib{name}*.so*")
        if not path.is_symlink()
    ]
    assert libraries
    build_tree = [] if REPO.is_relative_to("/tmp") else [REPO]  # a host has its own /tmp anyway
    own.lab.cluster("hide", "node1", *libraries, *build_tree, own.binary)
    job = own.run("-H", "node1", "sh", "-c", f"test ! -f {own.binary} && readlink /proc/$PPID/exe")
    assert job.out.startswith("/users/trainer/.cache/rankrun/rankrun-")


def test_the_copy_is_kept_by_content_and_replaced_if_damaged(own):
    own.run("-H", "node1", "true")
    (copy,) = cached(own.lab, "node1")
    assert copy.read_bytes() == own.binary.read_bytes()
    first = copy.stat().st_ino
    own.run("-H", "node1", "true")
    assert copy.stat().st_ino == first

    for damaged in (copy.read_bytes()[:5000], b"", bytes(5000)):
        copy.write_bytes(damaged)
        own.run("-H", "node1", "true")
        assert copy.read_bytes() == own.binary.read_bytes()

    with own.binary.open("ab") as binary:
        binary.write(b"another build")
    own.run("-H", "node1", "true")
    assert len(cached(own.lab, "node1")) == 2


def test_hosts_that_share_a_cache_fill_it_together(own):
    for node in own.lab.nodes:
        own.lab.write_home(node, ".bashrc", f"export XDG_CACHE_HOME='{own.directory}/a b'\n")
    own.run("-H", "node[1-3]", "true")
    assert len(list((own.directory / "a b/rankrun").iterdir())) == 1


@pytest.mark.parametrize("options", ["noexec", "ro", "size=64k"])
def test_an_unusable_cache_falls_back_on_tmp(own, options):
    own.lab.sh(
        "node1", f"mkdir /users/trainer/.cache; mount -t tmpfs -o {options} t /users/trainer/.cache"
    )
    job = own.run("-H", "node1", "sh", "-c", "readlink /proc/$PPID/exe")
    assert job.out.startswith("/tmp/rankrun-agents-trainer/")


def test_noexec_everywhere_is_explained_and_agent_path_helps(own):
    own.lab.sh("node2", "for d in /users /tmp /var/tmp; do mount -o remount,bind,noexec $d; done")
    own.lab.sh("node2", "mount -o remount,bind,exec /shared")
    said = own.refuse("-H", "node[1-2]", "true")
    assert "node2: there is no place for rankrun's agent" in said
    assert "/users/trainer/.cache/rankrun is mounted noexec" in said
    installed = shutil.copy(own.binary, own.directory / "it's here")
    job = own.run("-H", "node2", "--agent-path", installed, "sh", "-c", "readlink /proc/$PPID/exe")
    assert job.out == f"{installed}\n"


def test_a_wrong_agent_path_is_explained(remote):
    assert "--agent-path does not run there" in remote.refuse(
        "-H", "node1", "--agent-path", "/none", "true"
    )
    assert "cannot be understood" in remote.refuse(
        "-H", "node1", "--agent-path", "/bin/echo", "true"
    )


def test_another_architecture_is_explained(own):
    """A stand-in uname reports it."""
    own.write("bin/uname", "#!/bin/sh\necho Linux riscv64\n")
    own.lab.write_home("node1", ".bashrc", f"PATH={own.directory}/bin:$PATH\n")
    said = own.refuse("-H", "node1", "true")
    assert "its architecture is Linux riscv64" in said
    assert "--agent-path" in said


def test_a_host_with_only_busybox_tools(own):
    own.lab.sh(
        "node1",
        "mkdir /tmp/bb; busybox --install -s /tmp/bb; mount --bind $(which busybox) /bin/sh",
    )
    own.lab.write_home("node1", ".bashrc", "PATH=/tmp/bb\n")
    assert own.run("-H", "node1", "echo", "ran").out == "ran\n"


def test_srun_sends_it_to_one_node_while_another_has_it(own_slurm):
    own_slurm.run("--partition", "lab", "-H", "node1", "true")
    job = own_slurm.run("--partition", "lab", "-H", "node[1-3]", "hostname")
    assert job.lines == ["[0] node1", "[1] node2", "[2] node3"]
