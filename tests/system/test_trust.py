"""trust, on hosts that start with no keys and take a password."""

import json
import os
import signal

import pytest
from harness import processes, wait_for

# A test looks for this word in all processes, and other workers give their passwords to openssl.
WORD = f"$esame-{os.getpid()}-"
PASSWORD = f"open {WORD} 'now'"
HOSTS = ["-H", "node[1-3]"]


@pytest.fixture
def site_of_strangers(own):
    own.lab.estrange(PASSWORD)
    return own


def start(site, *options, password=PASSWORD):
    """The pipe is filled first, because trust may end without reading its input."""
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write(f"{password}\n" if password else "")
    with os.fdopen(reader) as pipe:
        return site.start("trust", *options, stdin=pipe)


def ssh_files(lab):
    """Of every host, with their modes."""
    return {
        str(path.relative_to(lab.directory)): (
            path.stat().st_mode,
            path.is_dir() or path.read_bytes(),
        )
        for host in ("head", *lab.nodes)
        for path in [*lab.home(host).glob(".ssh"), *lab.home(host).glob(".ssh/*")]
    }


def without_made_keys(files):
    made = [
        name[:-4]
        for name, (_, text) in files.items()
        if name.endswith(".pub") and b"rankrun-trust" in text
    ]
    return {
        name: file
        for name, file in files.items()
        if name.removesuffix(".pub") not in made and not name.endswith(".ssh")
    }


def assert_all_reach_each_other(lab):
    for host in ("head", *lab.nodes):
        targets = "node1 node2 node3 10.77.0.1 10.77.0.2 10.77.0.3"
        logins = f"for each in {targets}; do ssh -o BatchMode=yes $each hostname; done"
        assert lab.sh(f"trainer@{host}", logins).split() == lab.nodes * 2


def test_on_a_terminal_it_shows_fingerprints_and_asks_once(site_of_strangers, terminal):
    site, lab = site_of_strangers, site_of_strangers.lab
    job = site.start("trust", *HOSTS, **terminal.streams)
    terminal.wait_for("Trust them? [y/N]")
    fingerprint = lab.sh("node2", "ssh-keygen -lf /etc/ssh/lab_host_key").split()[1]
    assert f"  node2: {fingerprint} (ED25519)" in terminal.rows()
    terminal.type("y\n")
    terminal.wait_for("Password on node[1-3]:")
    terminal.type(f"{PASSWORD}\n")
    seen = set()

    def has_ended():
        seen.update(each.arguments + each.environment for each in processes.everyone())
        return not job.is_running()

    wait_for(has_ended)
    job.wait()
    terminal.wait_for("Every host reaches every other")
    assert terminal.bytes.count(b"Password") == 1
    files = [contents for _, contents in ssh_files(lab).values() if contents is not True]
    assert not [text for text in [terminal.bytes, *seen, *files] if WORD.encode() in text]
    private_keys = [text for text in files if b"PRIVATE KEY" in text]
    assert len(set(private_keys)) == len(private_keys) == 4
    assert_all_reach_each_other(lab)
    assert site.run(*HOSTS, "true").err == ""


def test_a_second_run_changes_no_byte_and_undo_leaves_only_the_keys(site_of_strangers):
    site, lab = site_of_strangers, site_of_strangers.lab
    lab.sh(
        "trainer@node1",
        """mkdir -m 700 .ssh; cd .ssh; ssh-keygen -q -t ed25519 -N secret -f id_ed25519
        printf 'from="x" %s' "$(cat id_ed25519.pub)" >authorized_keys; chmod 640 authorized_keys
        printf '# mine\\r\\n' >../hosts; ln -s ../hosts known_hosts""",
    )
    before = ssh_files(lab)
    start(site, *HOSTS, "--yes").wait()
    trusted = ssh_files(lab)
    assert all(trusted[name][0] == mode for name, (mode, _) in before.items())
    assert_all_reach_each_other(lab)
    assert "node[1-3]: nothing to change" in start(site, *HOSTS, password=None).wait().out
    assert ssh_files(lab) == trusted
    said = start(site, *HOSTS, "--undo", password=None).wait().out
    assert "kept the key /users/trainer/.ssh/id_ecdsa" in said
    undone = ssh_files(lab)
    assert without_made_keys(undone) == without_made_keys(before)
    assert all(undone[name] == file for name, file in trusted.items() if "/id_" in name)
    assert (lab.home("node1") / ".ssh/known_hosts").is_symlink()


def test_undoing_some_hosts_leaves_the_way_to_the_others(site_of_strangers):
    start(site_of_strangers, *HOSTS, "--yes").wait()
    start(site_of_strangers, "-H", "node3", "--undo").wait()
    assert site_of_strangers.run("-H", "node[1-2]", "true").err == ""
    assert "rankrun trust" in site_of_strangers.refuse("-H", "node3", "true")
    start(site_of_strangers, "-H", "10.77.0.[1-2]", "--undo").wait()
    assert without_made_keys(ssh_files(site_of_strangers.lab)) == {}


def test_a_shared_home_gets_one_key_and_no_line_twice(site_of_strangers):
    lab = site_of_strangers.lab
    lab.sh("head", "install -d -o trainer -m 700 /shared/home")
    for node in lab.nodes:
        lab.sh(node, "mount --bind /shared/home /users/trainer")
    start(site_of_strangers, *HOSTS, "--yes").wait()
    assert_all_reach_each_other(lab)
    files = {
        path.name: path.read_text().splitlines() for path in (lab.shared / "home/.ssh").iterdir()
    }
    assert sorted(files) == ["authorized_keys", "id_ed25519", "id_ed25519.pub", "known_hosts"]
    assert sum("ssh-ed25519" in line for line in files["authorized_keys"]) == 2
    assert len(set(files["known_hosts"])) == len(files["known_hosts"])

    said = start(site_of_strangers, "-H", "node1", "--undo").wait().out
    assert "the home may also be that of node" in said
    for host in ("head", "node3"):
        lab.sh(f"trainer@{host}", "ssh -o BatchMode=yes node2 true")
    start(site_of_strangers, "-H", "node[2-3]", "--undo").wait()
    assert sorted(path.name for path in (lab.shared / "home/.ssh").iterdir()) == [
        "id_ed25519",
        "id_ed25519.pub",
    ]


def test_undoing_this_machine_leaves_its_way_to_the_others(site_of_strangers):
    start(site_of_strangers, "-H", "head,node1", "--yes").wait()
    start(site_of_strangers, "-H", "head", "--undo").wait()
    assert site_of_strangers.run("-H", "node1", "true").err == ""
    assert not (site_of_strangers.lab.home("head") / ".ssh/authorized_keys").exists()


def test_new_keys_need_consent_and_a_changed_one_is_never_accepted(site_of_strangers):
    site, lab = site_of_strangers, site_of_strangers.lab
    assert "node[1-3]: its host key was not accepted" in start(site, *HOSTS).wait(125).err
    assert ssh_files(lab) == {}
    start(site, *HOSTS, "--yes").wait()
    trusted = ssh_files(lab)
    lab.sh("node2", "cd /etc/ssh; rm lab_host_key*; ssh-keygen -q -t ed25519 -N '' -f lab_host_key")
    assert "node2: its host key has changed" in start(site, *HOSTS, "--yes").wait(125).err
    assert ssh_files(lab) == trusted
    lab.sh("trainer@head", "ssh-keygen -R node2; ssh-keygen -R 10.77.0.2")
    said = start(site, *HOSTS, "--yes").wait(125).err
    assert "node[1-3]: it has recorded another host key for node2" in said


def test_where_ssh_forgets_host_keys_and_names_keys_by_tokens(site_of_strangers):
    site, lab = site_of_strangers, site_of_strangers.lab
    forgetful = "UserKnownHostsFile /dev/null\\nStrictHostKeyChecking no\\n"
    for host in ("head", *lab.nodes):
        lab.sh(f"trainer@{host}", f"mkdir .ssh; printf '{forgetful}' >.ssh/config")
    lab.sh("trainer@head", "echo IdentityFile %d/.ssh/%u-key >>.ssh/config")
    start(site, *HOSTS, "--yes").wait()
    assert (lab.home("head") / ".ssh/trainer-key").exists()
    assert_all_reach_each_other(lab)


def test_the_path_of_known_hosts_may_hold_a_space(site_of_strangers):
    site, lab = site_of_strangers, site_of_strangers.lab
    setting = 'UserKnownHostsFile "~/my keys/known hosts" ~/.ssh/other'
    lab.sh("trainer@head", f"mkdir .ssh 'my keys'; echo '{setting}' >.ssh/config")
    start(site, "-H", "node1", "--yes").wait()
    start(site, "-H", "node1").wait()
    assert "node1 " in (lab.home("head") / "my keys/known hosts").read_text()
    assert not (lab.home("head") / "my").exists()


def test_a_wrong_password_is_not_tried_everywhere(site_of_strangers):
    said = start(site_of_strangers, *HOSTS, "--yes", password="wrong").wait(125).err
    assert "node1,node2: it refused the password" in said
    assert "node3: the password was not tried" in said
    assert "none was given" in start(site_of_strangers, *HOSTS, password=None).wait(125).err


@pytest.mark.parametrize(
    ("fault", "cure", "words"),
    [
        (
            "sed -i.old 's/^trainer:[^:]*/trainer:x/' /etc/shadow",
            "mv /etc/shadow{.old,}",
            "refused the password",
        ),
        pytest.param(
            "ip link set eth0 down", "ip link set eth0 up", "unreachable", marks=pytest.mark.full
        ),
        pytest.param(
            "mount -o bind,ro /users /users",
            "umount -l /users",
            "Read-only file system",
            marks=pytest.mark.full,
        ),
        ("chmod 777 /users/trainer", "chmod 755 /users/trainer", "others can write"),
    ],
)
def test_one_bad_host_stops_no_other_and_a_second_run_completes(
    site_of_strangers, fault, cure, words
):
    site, lab = site_of_strangers, site_of_strangers.lab
    lab.sh("node1", fault)
    hosts = json.loads(start(site, *HOSTS, "--yes", "--json").wait(125).out)["hosts"]
    assert words in hosts[0]["error"]
    assert [host["error"] for host in hosts[1:]] == [None, None]
    lab.sh("trainer@node2", "ssh -o BatchMode=yes node3 true")
    lab.sh("node1", cure)
    lab.sh("head", "ip neigh flush all")
    start(site, *HOSTS, "--yes").wait()
    assert_all_reach_each_other(lab)


def test_a_full_disk_leaves_the_file_as_it_was(site_of_strangers):
    lab = site_of_strangers.lab
    start(site_of_strangers, "-H", "node1", "--yes").wait()
    lab.sh(
        "node1",
        """cd /users/trainer; cp -a .ssh /tmp/ssh; mount -t tmpfs -o size=64k small .ssh
        cp -a /tmp/ssh/. .ssh; { yes '#' || true; } | head -c 4090 >.ssh/authorized_keys.pad
        cat .ssh/authorized_keys .ssh/authorized_keys.pad | head -c 4090 >/tmp/padded
        cat /tmp/padded >.ssh/authorized_keys; cat /dev/zero >.ssh/filler || true""",
    )
    assert "No space left" in start(site_of_strangers, *HOSTS, "--yes").wait(125).err
    lab.sh("node1", "cmp /tmp/padded /users/trainer/.ssh/authorized_keys")


@pytest.mark.full
def test_after_ctrl_c_a_second_run_completes(site_of_strangers):
    site, lab = site_of_strangers, site_of_strangers.lab
    job = start(site, *HOSTS, "--yes")
    wait_for((lab.home("node1") / ".ssh/id_ed25519").exists)
    job.signal(signal.SIGINT).wait(130).wait_until_nothing_left()
    start(site, *HOSTS, "--yes").wait()
    assert_all_reach_each_other(lab)
