"""check. Each fault is planted on one of four hosts."""

import json
from pathlib import Path

import pytest
from harness.engines import APPTAINER, MPICH, POPLAR
from harness.programs import build_image

HOSTS = ["-H", "node[1-4]"]
JOB = ["--chdir", "~/code", "--prepend", "PATH=~/bin", "--path", "~/data", "train.py"]
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
# These stand in for a framework's files, and for nvidia-smi.
FURNISH = """
    rm -rf code data bin .local; mkdir -p code data bin; echo pass >code/train.py
    echo pass >code/model.py; echo 1 >data/a
    mkdir -p $(python3 -m site --user-site)/jax-2.4.dist-info
    cat >bin/nvidia-smi <<'END'
#!/bin/sh
case $1 in *driver*) echo 550.54;; *) cat ~/bin/apps 2>/dev/null;; esac
END
    chmod +x bin/nvidia-smi
"""


@pytest.fixture
def cluster(four):
    for node in four.lab.nodes:
        four.lab.sh(f"trainer@{node}", FURNISH)
    return four


def check(site, *options, status):
    return json.loads(site.run("check", "--json", *HOSTS, *options, status=status).out)["findings"]


def test_a_healthy_cluster(cluster):
    job = cluster.run("check", *HOSTS, *JOB)
    for words in ("jax  ", "driver  ", "round trip", "bandwidth", "MTU", "4 hosts: 0 errors"):
        assert words in job.out
    job.assert_nothing_left()


def login(line):
    return f"echo '{line}' >>.bashrc"


# The planting, by root in the user's home; the check; and words of the message.
HOST_ERRORS = [
    ("echo other >code/train.py", "program", "differ in the program: 3 hosts: 5 B"),
    ("echo 2 >data/b", "path", "node3: 2 files"),
    (
        "cd .local/lib/*/site-packages; mv jax-2.{4,3}.dist-info",
        "framework",
        "3 hosts: 2.4; node3: 2.3",
    ),
    (
        "printf '#!/bin/sh\\necho python=3.8.0' >bin/python3; chmod +x bin/python3",
        "python",
        "node3: 3.8.0",
    ),
    ("mount -t tmpfs -o size=64m small /dev/shm", "shm", "only 67 MB free in /dev/shm"),
    (
        "cp -a code old; mount -t tmpfs -o size=1m small code; cp -a old/. code",
        "disk",
        "job's directory",
    ),
    ("ip link set eth0 mtu 1400", "mtu", "3 hosts: 1500; node3: 1400"),
    (
        "mount -t tmpfs ib /sys/class; mkdir -p /sys/class/infiniband/mlx5_0; "
        + login("ulimit -l 64"),
        "locked-memory",
        "too little for RDMA",
    ),
]
HOST_WARNINGS = [
    ("echo other >code/model.py", "directory", "scripts"),
    ("sed -i s/550.54/535.1/ bin/nvidia-smi", "driver", "node3: 535.1"),
    (login("ulimit -n 256"), "open-files", "only 256 files"),
    (login("taskset -p 1 $$ >/dev/null"), "cpus", "node3: 1"),
    (
        login(
            f"export LD_PRELOAD={FAKETIME} FAKETIME=-90 DONT_FAKE_MONOTONIC=1"
            " ASAN_OPTIONS=verify_asan_link_order=0"
        ),
        "clock",
        "90 s behind",
    ),
    (
        "printf 'MemTotal: 1000000 kB\\nMemAvailable: 900000 kB\\n' >less;"
        " mount --bind less /proc/meminfo",
        "memory",
        "node3: 1.0 GB",
    ),
]
FATAL_FAULTS = [
    ("rm code/train.py", "context", "train.py does not exist"),
    ("rm -r code", "context", "cannot enter the directory"),
    ("rm -r data", "path", "~/data is missing"),
    ("ip link set eth0 down", "host", "unreachable"),
    (
        "nft 'table inet t { chain c { type filter hook input priority 0;"
        " tcp dport != 22 tcp flags syn drop; }; }'",
        "reachability",
        "no answer",
    ),
    (
        "nft 'table inet t { chain c { type filter hook prerouting priority 0;"
        " ip saddr != 10.77.0.253 meta l4proto udp meta length > 1000 drop; }; }'",
        "mtu",
        "vanish",
    ),
]


def plant(site, faults):
    for planting, _, _ in faults:
        site.lab.sh("node3", f"cd /users/trainer; {planting}")


def assert_named(findings, faults, severity):
    for _, name, words in faults:
        matches = [each for each in findings if each["check"] == name and words in each["message"]]
        assert len(matches) == 1, (name, findings)
        assert "node3" in matches[0]["hosts"]
        assert (matches[0]["severity"], bool(matches[0]["remedy"])) == (severity, True)


def test_faults_of_a_host_are_all_found_at_once(cluster):
    plant(cluster, HOST_ERRORS[:3] + HOST_ERRORS[4:] + HOST_WARNINGS)
    findings = check(cluster, *JOB, status=1)
    assert_named(findings, HOST_ERRORS[:3] + HOST_ERRORS[4:], "error")
    assert_named(findings, HOST_WARNINGS, "warning")
    assert {
        tuple(each["hosts"]) for each in findings if each["check"] not in ("latency", "bandwidth")
    } == {("node3",)}


@pytest.mark.parametrize(
    "fault",
    [HOST_ERRORS[3], FATAL_FAULTS[0]]
    + [pytest.param(fault, marks=pytest.mark.full) for fault in FATAL_FAULTS[1:]],
    ids=lambda fault: fault[2],
)
def test_a_fault_by_itself(cluster, fault):
    plant(cluster, [fault])
    findings = check(cluster, *JOB, status=1)
    assert_named(findings, [fault], "error")
    pair = fault[2] == "vanish"  # only one link is tried with large packets
    assert all(
        each["hosts"] == ["node3"] or pair for each in findings if each["severity"] == "error"
    )


def test_scripts_modules_and_links_that_lead_nowhere(cluster):
    for node in cluster.lab.nodes:
        cluster.lab.sh(f"trainer@{node}", "ln -s ../code/model.py data/link")
    cluster.lab.sh("trainer@node3", "rm code/model.py")
    findings = check(cluster, *JOB[:-1], "python3", "model.py", status=1)
    assert_named(
        findings, [("", "program", "is missing"), ("", "path", "1 unreadable or dangling")], "error"
    )
    findings = check(cluster, "--chdir", "~/code", "-m", "model", status=1)
    assert_named(findings, [("", "program", "node3: its Python has no module model")], "error")


def test_a_slow_link(cluster):
    cluster.lab.sh("node3", "tc qdisc add dev eth0 root tbf rate 16mbit burst 16k latency 20ms")
    assert_named(check(cluster, *JOB, status=0), [("", "bandwidth", "TCP carries")], "warning")


def test_devices_that_are_missing_or_busy(cluster):
    """Ids in CUDA_VISIBLE_DEVICES stand in for the GPUs."""
    for node in cluster.lab.nodes:
        ids = "GPU-aa" if node == "node2" else "GPU-aa,GPU-bb"
        cluster.lab.sh(f"trainer@{node}", login(f"export CUDA_VISIBLE_DEVICES={ids}"))
    cluster.lab.sh(
        "trainer@node3", "echo 'GPU-bb, 1, python' >bin/apps; echo 'GPU-cc, 1, far' >>bin/apps"
    )
    findings = {each["check"]: each for each in check(cluster, *JOB, status=1)}
    assert findings["devices"]["hosts"] == ["node2"]
    assert (
        findings["busy-devices"]["message"]
        == "node3: device GPU-bb is in use by python (pid 1, of root)"
    )
    check(cluster, "--accelerator", "cpu", *JOB, status=0)


def test_mpi_is_really_launched(cluster):
    assert (
        "4 ranks launched and wired through hydra"
        in cluster.run("check", *HOSTS, "--mpi", *MPICH).out
    )
    cluster.lab.cluster("hide", "node3", "/usr/bin/orted")
    (finding,) = (each for each in check(cluster, "--mpi", status=1) if each["severity"] == "error")
    assert (finding["check"], finding["hosts"]) == ("launch", ["node3"])
    cluster.lab.sh(
        "trainer@node3", "printf '#!/bin/sh\\necho mpirun 3.1' >bin/mpirun; chmod +x bin/mpirun"
    )
    assert_named(check(cluster, "--mpi", *JOB, status=1), [("", "mpi", "node3: 3.1")], "error")


def test_the_ipu_controller_and_partition(cluster):
    """The hosts' own sshd stands in for a controller that listens."""
    options = [*POPLAR, "--ipu-controller", "10.77.0.253:22"]
    assert "partition p64 of the controller" in cluster.run("check", *HOSTS, *options).out
    assert (
        "no partition p9"
        in check(cluster, *options, "--ipu-partition", "p9", status=1)[-1]["message"]
    )
    cluster.lab.firewall("head", "ip saddr 10.77.0.3 tcp dport 22 reject with tcp reset")
    assert_named(
        check(cluster, *options, status=1), [("", "ipu", "cannot reach the V-IPU")], "error"
    )


def test_inside_a_container(remote):
    options = [
        "-H",
        "node[1-2]",
        *APPTAINER,
        "--container",
        build_image(remote),
        "--path",
        "/etc/image",
    ]
    assert "Python" not in remote.run("check", *options, "true").out
    job = remote.run("check", *options, "--path", "/usr/bin/gcc", "true", status=1)
    assert "node1,node2: /usr/bin/gcc is missing" in job.out


def test_under_slurm_and_on_this_machine(site):
    errors = int("poprun" in site.engine.options)  # no controller listens behind the stand-in
    said = site.run("check", *site.ranks(2), "true", status=errors).out
    assert f" {errors} error" in said
    assert ("cannot reach the V-IPU controller" in said) == bool(errors)


def test_run_makes_the_checks_that_cost_nothing(cluster):
    plant(cluster, [HOST_WARNINGS[2]])
    line = [*HOSTS, "--chdir", "~/code", "train.py"]
    assert "warning: node3: only 256 files may be open" in cluster.run(*line).err
    cluster.lab.sh("trainer@node3", "echo 'pass # old' >code/train.py")
    assert "the hosts differ in the program: 3 hosts: 5 B" in cluster.refuse(*line)
    for wrapper in ("python3 -O", "env A=1 python3 -u"):
        said = cluster.refuse(*line[:-1], *wrapper.split(), "train.py")
        assert "the hosts differ in the program: 3 hosts: 5 B" in said


def test_a_wrapper_may_be_made_for_its_host(cluster):
    for node in cluster.lab.nodes:
        cluster.lab.sh(f"trainer@{node}", f"echo '#!/bin/sh\n# {node}' >code/go; chmod +x code/go")
    cluster.run(*HOSTS, "--chdir", "~/code", "./go", "--config", "model.py")
