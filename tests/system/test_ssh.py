"""Logging in: keys, configuration, shells, jump hosts and kept connections."""

import shutil
import signal

import pytest
from harness import TOOLS, wait_for

CLIENTS = [
    pytest.param("/usr/bin", id="debian"),
    pytest.param(TOOLS / "openssh/bin", id="latest", marks=pytest.mark.full),
]
WHERE = ["sh", "-c", "echo $(hostname) $(id -un)"]


def test_uneven_slots_from_a_hostfile_as_windows_saves_it(remote):
    (remote.directory / "hosts").write_bytes(
        b"\xef\xbb\xbf# rack 1\r\nnode2 slots=2\r\n\r\nnode3:9\r\nnode1:3"
    )
    show = "echo $(hostname) $LOCAL_RANK/$LOCAL_WORLD_SIZE"
    job = remote.run("--hostfile", "hosts", "--exclude", "node3", "sh", "-c", show)
    assert job.lines == [
        "[0] node2 0/2",
        "[1] node2 1/2",
        "[2] node1 0/3",
        "[3] node1 1/3",
        "[4] node1 2/3",
    ]


def test_this_machine_needs_no_ssh_unless_asked(remote):
    before = remote.lab.logins("head")
    assert remote.run("-H", "head,node1", *WHERE).lines == ["[0] head trainer", "[1] node1 trainer"]
    assert remote.lab.logins("head") == before
    remote.run("--engine", "ssh", "--ssh-persist", "0", "true")
    assert remote.lab.logins("head") == before + 1


def test_a_user_and_a_port_per_host(own):
    own.lab.start_sshd("node1", 2222)
    job = own.run(
        "-H", "node2,root@node1:port=2222", "sh", "-c", "echo $(id -un) ${SSH_CONNECTION##* }"
    )
    assert job.lines == ["[0] trainer 22", "[1] root 2222"]
    assert (
        own.run("-H", "node1", "--ssh-port", 2222, "sh", "-c", "echo ${SSH_CONNECTION##* }").out
        == "2222\n"
    )


def test_the_callers_home_means_each_hosts_home(own):
    for host, text in (("trainer@head", "head"), ("root@node1", "root")):
        own.lab.sh(
            host,
            f"mkdir -p work bin; printf '#!/bin/sh\\necho {text} $PWD' >bin/tool; chmod +x bin/*",
        )
    own.cwd = "/users/trainer/work"
    assert own.run("-H", "root@node1", "/users/trainer/bin/tool").out == "root /users/root/work\n"
    on_path = own.run("-H", "root@node1", "tool", env={"PATH": "/users/trainer/bin:/usr/bin"})
    assert on_path.out == "root /users/root/work\n"
    assert "node2: cannot enter the directory /users/trainer/work" in own.refuse(
        "-H", "root@node1,node2", "true"
    )


def test_each_host_keeps_what_describes_it(own):
    for node in ("node1", "node2"):
        own.lab.write_home(node, ".bashrc", f"export LIBS=/{node} SHARED=login\n")
    env = {"SHARED": "caller", "CUDA_VISIBLE_DEVICES": "3", "DISPLAY": ":0"}
    show = "echo $LIBS $SHARED ${CUDA_VISIBLE_DEVICES-none} ${DISPLAY-none}"
    job = own.run("-H", "node[1-2]", "--prepend", "LIBS=/x", "sh", "-c", show, env=env)
    assert job.lines == ["[0] /x:/node1 caller none none", "[1] /x:/node2 caller none none"]


def test_three_login_faults_get_three_messages_and_no_prompt(own, terminal):
    key = (own.lab.directory / "etc/ssh/lab_host_key.pub").read_text()
    other = (own.lab.directory / "user_key.pub").read_text()
    own.lab.sh("head", f"echo 'node2 {other}[node3]:2222,node3 {key}' >/etc/ssh/ssh_known_hosts")
    own.lab.start_sshd("node3", 2222, "PubkeyAuthentication=no", "AuthenticationMethods=password")
    streams = {key: terminal.streams[key] for key in ("stdin", "preexec_fn")}
    said = own.refuse("-H", "node1,node2,node3:port=2222,nobody@node3", "true", **streams)
    assert "node1: its host key is unknown" in said
    assert "node2: its host key has changed" in said
    assert "node3:port=2222: it asks for a password" in said
    assert "nobody@node3: it refused your ssh key" in said
    assert terminal.rows() == []

    lax = own.run("-H", "node2", "--ssh-option", "StrictHostKeyChecking=no", "true")
    assert "the host key of node2 has changed" in lax.err


def test_aliases_work_and_interactive_settings_do_no_harm(own):
    config = "Host gpu\n HostName node2\n RequestTTY force\n RemoteCommand tmux\n LogLevel QUIET\n"
    config += " LocalForward 22 localhost:22\n ExitOnForwardFailure yes\n"
    own.lab.write_home("head", ".ssh/config", config)
    assert own.run("-H", "gpu,node1", *WHERE).lines == ["[0] node2 trainer", "[1] node1 trainer"]
    own.lab.write_home("head", ".ssh/config", config.replace("node2", "node3"))
    assert own.run("-H", "gpu", *WHERE).out == "node3 trainer\n"


@pytest.mark.parametrize(
    ("shell", "start_up"),
    [
        ("bash", ".bashrc"),
        ("zsh", ".zshenv"),
        ("tcsh", ".cshrc"),
        ("fish", ".config/fish/config.fish"),
        ("dash", ".profile"),
    ],
)
def test_any_login_shell_with_a_chatty_start_up_file(own, shell, start_up):
    own.lab.sh("node1", f"sed -i '/^trainer:/s|/bin/bash|{shutil.which(shell)}|' /etc/passwd")
    own.lab.sh("trainer@node1", "mkdir -p .config/fish")
    own.lab.write_home("node1", start_up, "seq 3000\nls /none\nhead -c 9000 /dev/urandom\n")
    job = own.run("-H", "node1", "echo", "it's $HOME!")
    assert (job.out, job.err) == ("it's $HOME!\n", "")


def test_a_login_that_runs_no_command_is_explained(own):
    own.lab.write_home("node1", ".bashrc", "echo Access denied: you have no job here; exit 1\n")
    said = own.refuse("-H", "node1", "true")
    assert "the login ended before rankrun's agent ran" in said
    assert "you have no job here" in said
    own.lab.write_home("node1", ".bashrc", "read -r answer\n")
    said = own.refuse("-H", "node1", "--start-timeout", "1", "true")
    assert "node1: not ready after 1s (--start-timeout): ssh had not got a shell" in said


@pytest.mark.parametrize("own", [12], indirect=True)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_jump_host_that_sheds_load(own, client):
    env = {"PATH": f"{client}:/usr/bin"}
    own.lab.start_sshd("node1", 2222, "MaxStartups=2")
    own.lab.write_home(
        "head",
        ".ssh/config",
        "GlobalKnownHostsFile /etc/ssh/ssh_known_hosts\n"
        "Host gate\n HostName node1\n Port 2222\nHost node* lost\n ProxyJump gate\n",
    )
    job = own.run(
        "-H", "node[2-12]", "--label", "none", "sh", "-c", "echo ${SSH_CONNECTION%% *}", env=env
    )
    assert job.lines == ["10.77.0.1"] * 11
    assert "lost: the jump host cannot reach it" in own.refuse("-H", "lost", "true", env=env)
    said = own.refuse("-H", "node2", "--ssh-option", "ProxyJump=nobody@gate", "true", env=env)
    assert "node2: at its jump host: it refused your ssh key" in said
    fresh = ["--ssh-persist", 0, "--label", "none"]
    assert len(own.run("-H", "node[2-12]", *fresh, "hostname", env=env).lines) == 11
    said = own.refuse("-H", "lost,node[2-4]", *fresh, "true", env=env)
    assert "because of 1 of the 4 hosts" in said


@pytest.mark.parametrize("own", [6], indirect=True)
@pytest.mark.parametrize("client", CLIENTS)
def test_a_jump_host_that_refuses_the_key_sees_few_logins(own, client):
    own.lab.write_home("head", ".ssh/config", "GlobalKnownHostsFile /etc/ssh/ssh_known_hosts\n")
    log = own.lab.directory / "hosts/node1/log/sshd"
    options = ["-H", "node[2-6]", "--ssh-option", "ProxyJump=nobody@node1"]
    for words, most in [
        ([*options, "--ssh-persist", 0, "true"], 1),
        ([*options, "true"], 2),
        (["trust", *options], 1),
    ]:
        log.write_text("")
        job = own.run(*words, status=125, env={"PATH": f"{client}:/usr/bin"})
        assert "node[2-6]: at its jump host: it refused your ssh key" in job.err
        # sshd logs a refused login only after the client has left.
        wait_for(lambda: not own.lab.sh("node1", "pgrep -P $(cat /run/sshd.pid) || true"))
        assert 1 <= log.read_text().count("user nobody") <= most


@pytest.mark.parametrize("client", CLIENTS)
def test_a_jump_host_that_wants_a_password_is_sent_none(own, client):
    own.lab.estrange("hush")
    own.lab.sh("trainer@head", "mkdir .ssh; echo StrictHostKeyChecking no >.ssh/config")
    jump = ["-H", "node2", "--ssh-option", "ProxyJump=node1"]
    for words in ([*jump, "true"], ["trust", *jump]):
        job = own.run(*words, status=125, env={"PATH": f"{client}:/usr/bin"})
        assert "its jump host asks for a password" in job.err
    assert "Failed " not in (own.lab.directory / "hosts/node1/log/sshd").read_text()


@pytest.mark.parametrize(
    "words",
    [
        "",
        "Connection closed by 10.0.0.1 port 22",
        "ssh: Could not resolve hostname node1: Temporary failure in name resolution",
    ],
)
def test_an_ssh_whose_failure_may_pass_is_tried_again(remote, words):
    """A stand-in for OpenSSH from 9.6 on, when a server sheds load or a name server fails."""
    fail = f'mkdir "$0-tried" 2>/dev/null && {{ printf "{words}" >&2; exit 255; }}'
    remote.write("bin/ssh", f'#!/bin/sh\n{fail}\nexec /usr/bin/ssh "$@"\n').parent.chmod(0o777)
    env = {"PATH": f"{remote.directory}/bin:/usr/bin:/bin"}
    assert remote.run("-H", "node1", "hostname", env=env).out == "node1\n"


def test_stopping_one_run_spares_the_connection_that_another_shares(own):
    own.lab.write_home("node2", ".bashrc", "if mkdir /tmp/first 2>/dev/null; then sleep 600; fi\n")
    options = ["-H", "node2", "--ssh-option", "ProxyJump=node1"]
    stuck = own.start(*options, "true")
    wait_for((own.lab.directory / "hosts/node2/tmp/first").exists)
    other = own.start(*options, "sh", "-c", "echo up; until [ -e go ]; do sleep 0.02; done")
    other.wait_for_output("up")
    stuck.signal(signal.SIGTERM).wait(143)
    own.write("go", "")
    assert other.wait().err == ""
    assert own.lab.logins("node2") == 1


@pytest.mark.full
@pytest.mark.parametrize("own", [65], indirect=True)
def test_65_hosts_with_one_login_each(own):
    options = ["--ssh-persist", "0", "--agent-path", own.binary, "--label", "none"]
    job = own.run("-H", "node[1-65]", *options, "hostname", wrapper=["prlimit", "--nofile=64:256"])
    assert job.lines == sorted(own.lab.nodes)
    assert {own.lab.logins(node) for node in own.lab.nodes} == {1}


def test_connections_are_kept_privately_unless_told_not_to(own):
    sockets = own.lab.directory / "hosts/head/tmp/rankrun-4242"
    own.run("-H", "node1", "--ssh-persist", "0", "true")
    assert not sockets.exists()
    own.run("-H", "node1", "true")
    own.run("-H", "node1", "true")
    assert own.lab.logins("node1") == 2
    assert sockets.stat().st_mode & 0o777 == 0o700
    sockets.chmod(0o777)
    assert "will not be kept" in own.run("-H", "node1", "true").err


def test_a_dead_kept_connection_is_replaced(own):
    own.run("-H", "node1", "true")
    port = own.lab.sh("head", "ss -Htn dport = :22 | awk '{print $4}'").split(":")[1].strip()
    own.lab.firewall("head", f"tcp dport {port} drop")
    assert own.run("-H", "node1", "hostname").out == "node1\n"


def test_the_users_own_open_connection_serves_where_no_key_does(own):
    own.lab.write_home("head", ".ssh/config", "ControlPath ~/.ssh/master-%h\n")
    own.lab.sh("trainer@head", "ssh -fNM node1 </dev/null >/dev/null 2>&1; rm .ssh/id_ed25519")
    assert own.run("-H", "node1", "hostname").out == "node1\n"


def test_setup_may_provide_ssh(remote):
    bare = {"PATH": "/none"}
    assert "ssh is not on PATH" in remote.refuse("-H", "node1", "/bin/true", env=bare)
    assert (
        remote.run("-H", "node1", "--setup", "PATH=/usr/bin", "hostname", env=bare).out == "node1\n"
    )
