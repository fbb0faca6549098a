"""sync, with real rsync."""

import json
import signal

import pytest
from harness import wait_for

HOSTS = ["-H", "node[1-3]"]
LIST = "find . -mindepth 1 -printf '%P %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort"


@pytest.fixture
def home(own):
    own.go_home()
    own.lab.sh(
        "trainer@head",
        """mkdir -p 'code/a b' code/empty; cd code; echo 1 >train.py; chmod 750 train.py
        echo 2 >'a b/-c $d*'; ln -s train.py link; printf 3 >$'new\\nline\\xff'""",
    )
    return own


def contents(site, host, directory="code"):
    return site.lab.sh(f"trainer@{host}", f"cd -- {directory}; ({LIST}) | cat -v")


def names(site, host):
    return site.lab.sh(
        f"trainer@{host}", "cd code; find . -type f -printf '%P\\n' | cat -v | sort"
    ).split("\n")[:-1]


def test_it_copies_once_and_deletes_only_when_told(home):
    home.lab.sh("trainer@node3", "mkdir code")
    assert "node[1-3]: copied 3 files (5 B)" in home.run("sync", *HOSTS, "code").out
    assert {contents(home, host) for host in ("head", *home.lab.nodes)} == {contents(home, "head")}
    home.lab.sh("trainer@node2", "touch code/result code/kept.log")
    assert "node[1-3]: up to date" in home.run("sync", "code", *HOSTS).out
    options = [*HOSTS, "--delete", "--overwrite", "--exclude-path", "*.log", "code"]
    assert "    delete result\n" in home.run("sync", "--dry-run", *options).out
    assert "result" in names(home, "node2")
    hosts = json.loads(home.run("sync", "--json", *options).out)["hosts"]
    assert [(host["done"], host["deleted"]) for host in hosts] == [(True, 0), (True, 1), (True, 0)]
    assert set(names(home, "node2")) - set(names(home, "node1")) == {"kept.log"}


@pytest.mark.parametrize(
    "change", ["chmod 700 a", "echo 22 >a", "touch -d 2020-01-01 a", "ln -sf b link", "rmdir empty"]
)
def test_hosts_that_are_up_to_date_are_told_from_one_that_is_not(remote, change):
    source = f"/tmp/{remote.directory.name}"
    remote.lab.sh("trainer@head", f"mkdir -p {source}/empty; cd {source}; echo 1 >a; ln -s a link")
    remote.run("sync", *HOSTS, source)
    remote.lab.sh("trainer@node2", f"cd {source}; {change}")
    said = remote.run("sync", "--overwrite", *HOSTS, source).out
    assert "node1,node3: up to date" in said
    assert contents(remote, "node2", source) == contents(remote, "head", source)


def test_a_dry_run_makes_nothing(home):
    assert "    copy a b/-c $d*\n" in home.run("sync", *HOSTS, "--dry-run", "code").out
    assert not (home.lab.home("node1") / "code").exists()


def test_a_link_that_became_a_directory_harms_no_other_file(home):
    home.lab.sh("trainer@head", "cd code; ln -s 'a b' current")
    home.run("sync", *HOSTS, "code")
    home.lab.sh("trainer@head", "cd code; rm current; mkdir current; echo other >'current/-c $d*'")
    home.run("sync", *HOSTS, "code")
    assert contents(home, "node1") == contents(home, "head")


def test_an_edit_within_the_same_second_is_copied(home):
    for number in (1, 2):
        home.lab.sh(
            "trainer@head",
            f"echo {number} >code/rate; touch -d '2020-01-01 0:0:0.{number}' code/rate",
        )
        assert home.run(*HOSTS, "--sync", "code", "cat", "code/rate").out.count(f" {number}\n") == 3


def test_delete_spares_what_was_meant_to_be_spared(home):
    home.lab.sh("trainer@node1", "mkdir -p code/empty; touch code/empty/weights; ln -s . code2")
    for pattern in ("/users/trainer/code/empty", "code/empty", "empty", "/empty/**/weights"):
        options = ["--delete", "--overwrite", "--exclude-path", pattern]
        home.run("sync", "-H", "node1", *options, "code")
    assert "write --exclude-path" in home.refuse(
        "sync", *HOSTS, "--delete", "--exclude", "empty", "code"
    )
    home.lab.sh("trainer@head", "mkdir code2")
    for env in ({}, {"RSYNC_PROTECT_ARGS": 1, "POSIXLY_CORRECT": 1}):
        assert (
            "leads to its home"
            in home.run("sync", "-H", "node1", "--delete", "code2", status=125, env=env).err
        )
    assert "empty/weights" in names(home, "node1")


def test_another_user_gets_it_in_that_users_home(home):
    home.lab.sh("trainer@node1", "mkdir code")
    home.run("sync", "-H", "root@node1", "code")
    assert (names(home, "node1"), home.lab.sh("node1", "cat code/train.py")) == ([], "1\n")


def test_odd_names_of_directories(home):
    home.lab.sh("trainer@head", "mkdir -p 'deep/er'; cp -a code ./'-x: $y *'; cp -a code deep/er")
    home.run("sync", *HOSTS, "--", "-x: $y *", "deep/er/code/../code/")
    assert contents(home, "node3", "'-x: $y *'") == contents(home, "head")
    assert contents(home, "node3", "deep/er/code") == contents(home, "head")


def test_ignored_files_and_ssh_keys_stay_here(home):
    ignore = r"\xef\xbb\xbf*.pt\r\n# note\r\n!best.pt\r\nout/\r\nsub/one\r\n"
    home.lab.sh(
        "trainer@head",
        f"""rm -r code; mkdir -p code/{{out,.ssh,sub/sub}}; cd code
        printf '{ignore}' >.rankrunignore
        touch a.pt best.pt out/x .ssh/id sub/one sub/sub/one""",
    )
    home.lab.sh("trainer@node2", "mkdir code")
    home.run("sync", *HOSTS, "code")
    for host in ("node1", "node2"):
        assert names(home, host) == [".rankrunignore", "best.pt", "sub/sub/one"]


def test_a_shared_directory_is_not_copied_onto_itself_and_only_once_for_its_hosts(home):
    home.lab.sh("head", "install -d -o trainer /shared/nfs; install -d -m 555 /shared/set")
    for node in ("node1", "node2"):
        home.lab.sh(
            node, "install -d /users/trainer/code; mount --bind /shared/nfs /users/trainer/code"
        )
    job = home.run("sync", *HOSTS, "--json", home.directory, "/shared/set", "code")
    sharers = [host["shared_with"] for host in json.loads(job.out)["hosts"]]
    assert sharers[:6] == ["this machine"] * 6
    assert sharers[6:] == [None, "node1", None]
    assert contents(home, "node1") == contents(home, "node2") == contents(home, "head")


def test_a_venv_works_under_homes_that_differ_or_are_links(home):
    lab = home.lab
    lab.sh(
        "node1", "mv /users/trainer /users/ada; sed -i 's|/users/trainer|/users/ada|' /etc/passwd"
    )
    for host in ("head", "node2"):
        lab.sh(host, f"mv /users/trainer /users/on-{host}; ln -s on-{host} /users/trainer")
    lab.sh(
        "trainer@head",
        """cd -P .; python3 -m venv --without-pip env
        printf '#!%s/env/bin/python\\nimport sys; print(sys.prefix)' $PWD >env/bin/tool
        chmod +x env/bin/tool""",
    )
    home.run("sync", *HOSTS, "env")
    assert home.run(*HOSTS, "--setup", "env/bin/activate", "tool").lines == [
        "[0] /users/ada/env",
        "[1] /users/trainer/env",
        "[2] /users/trainer/env",
    ]
    assert "node[1-3]: up to date" in home.run("sync", *HOSTS, "env").out
    lab.sh("trainer@head", "echo '; print(2)' >>env/bin/tool")
    assert home.run(*HOSTS, "--sync", "env", "env/bin/tool").out.count(" 2\n") == 3
    lab.sh("trainer@head", "cp /usr/bin/python3 own-python; ln -sf ~/own-python env/bin/python")
    assert "leads to a Python that is not there" in home.run("sync", "-H", "node3", "env").err


def test_pull_gathers_a_folder_for_each_host(home):
    for node in ("node1", "node2"):
        home.lab.sh(f"trainer@{node}", "mkdir out; hostname >out/name")
    said = home.run("sync", *HOSTS, "--pull", "out", "--into", "all", status=125).err
    assert "node3: /users/trainer/out: cannot enter" in said
    assert home.lab.sh("trainer@head", "cat all/node[12]/out/name") == "node1\nnode2\n"


def test_run_syncs_first_and_starts_no_rank_if_that_fails(home):
    assert (
        home.run(*HOSTS, "--sync", "code", "--chdir", "code", "cat", "train.py").out.count("1\n")
        == 3
    )
    home.lab.sh("trainer@head", "echo changed >code/train.py")
    home.lab.sh("node2", "mount -o bind,ro /users/trainer/code{,}")
    said = home.refuse(*HOSTS, "--sync", "code", "true")
    assert "nothing was started" in said
    assert "node2: /users/trainer/code: the disk is read-only" in said


def test_where_slurm_forbids_ssh(own_slurm):
    own_slurm.go_home()
    for node in own_slurm.lab.nodes:
        own_slurm.lab.firewall(node, "tcp dport 22 reject")
    own_slurm.lab.sh("trainer@head", "mkdir code; head -c 30M /dev/urandom >code/data")
    own_slurm.allocate("--nodes=3")
    job = own_slurm.run("--sync", "code", "--label", "none", "cksum", "code/data")
    assert job.out == own_slurm.lab.sh("trainer@head", "cksum code/data") * 3


@pytest.mark.parametrize(
    ("fault", "cure", "words"),
    [
        (
            "mkdir code; mount -t tmpfs -o size=64k,uid=4242 small code",
            "umount code",
            "the disk is full",
        ),
        pytest.param(
            "mount -o bind,ro . $PWD",
            "cd /; umount -l /users/trainer",
            "Read-only file system",
            marks=pytest.mark.full,
        ),
        ("mount --bind /etc/hosts /usr/bin/rsync", "umount /usr/bin/rsync", "cannot run rsync"),
        pytest.param(
            "ip link set eth0 down", "ip link set eth0 up", "unreachable", marks=pytest.mark.full
        ),
    ],
)
def test_one_bad_host_stops_no_other_and_a_second_run_completes(home, fault, cure, words):
    home.lab.sh("trainer@head", "head -c 5M /dev/urandom >code/data")
    home.lab.sh("node2", f"cd /users/trainer; {fault}")
    said = home.run("sync", *HOSTS, "code", status=125).err
    assert "sync failed on 1 of 3 hosts:\n  node2: " in said
    assert words in said
    assert contents(home, "node1") == contents(home, "node3") == contents(home, "head")
    home.lab.sh("node2", f"cd /users/trainer; {cure}; chown -R trainer /users/trainer")
    home.lab.sh("head", "ip neigh flush all")
    home.run("sync", *HOSTS, "code")
    assert contents(home, "node2") == contents(home, "head")


def test_the_bar_and_ctrl_c_halfway(home, terminal):
    home.run("sync", *HOSTS, "code")
    home.lab.sh("trainer@head", "head -c 40M /dev/urandom >code/train.py")
    home.lab.sh("head", "tc qdisc add dev eth0 root tbf rate 40mbit burst 64k latency 50ms")
    job = home.start("sync", *HOSTS, "code", env={"TERM": "xterm"}, **terminal.streams)
    wait_for(lambda: any("%  0/3 hosts" in row and "  0%" not in row for row in terminal.rows()))
    job.signal(signal.SIGINT).wait(130).wait_until_nothing_left()
    assert home.lab.sh("trainer@node1", "cat code/train.py") == "1\n"
    home.lab.sh("head", "tc qdisc del dev eth0 root")
    home.run("sync", *HOSTS, "code")
    assert contents(home, "node1") == contents(home, "head")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no directory to copy"),
        (["absent"], "absent: No such file or directory"),
        ([""], "name is empty"),
        (["rankrun"], "is a file"),
        (["--delete", "~"], "holds each host's home"),
        (["--pull", "a/out", "b/out"], "pulled into one folder"),
        (["--pull", "~/.ssh"], "private keys stay on their host"),
        (["--yes", "."], "not an option of 'rankrun sync'"),
    ],
)
def test_a_bad_command_line(here, arguments, words):
    assert words in here.refuse("sync", *arguments)
