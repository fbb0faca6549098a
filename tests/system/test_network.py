"""Addresses, interfaces and ports. Every lab host has a docker0 and a 127.0.1.1 line."""

import socket

import pytest

SHOW = [
    "--label",
    "none",
    "sh",
    "-c",
    "echo $MASTER_ADDR $GLOO_SOCKET_IFNAME ${NCCL_SOCKET_IFNAME-free}",
]

# The fixed ports in this file are below those that rankrun and torchrun choose, where an earlier
# test's connections may still be closing.

# Without SO_REUSEADDR, so that any connection left by the probes would show.
MEET = """
    import os, socket, time
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if os.environ["RANK"] == "0":
        server = socket.socket()
        server.bind(("", address[1]))
        server.listen()
        print(server.accept()[0].recv(99).decode() == os.environ["RANKRUN_RUN_ID"])
    while os.environ["RANK"] == "1":
        with socket.socket() as client:
            if client.connect_ex(address) == 0:
                client.send(os.environ["RANKRUN_RUN_ID"].encode())
                break
        time.sleep(0.02)
"""


def test_the_address_is_numeric_and_shared_even_if_names_mislead(own):
    for node in ("node1", "node2"):
        own.lab.sh(node, f"printf '127.0.1.1 {node}\\n10.77.0.1 misleading\\n' >/etc/hosts")
    assert own.run("-H", "node[1-2]", *SHOW).lines == ["10.77.0.1 eth0 free"] * 2


def test_a_network_that_only_some_hosts_have_is_passed_over(own):
    own.lab.cluster("wire", "ib0", "10.88.0", "node1", "node2")
    assert own.run("-H", "node[1-3]", *SHOW).lines == ["10.77.0.1 eth0 =eth0"] * 3


def test_a_network_that_drops_packets_is_passed_over(own):
    own.lab.cluster("wire", "eth1", "10.88.0", "node1", "node2")
    own.lab.firewall("node2", "ip saddr 10.77.0.1 tcp flags == syn drop")
    assert own.run("-H", "node[1-2]", *SHOW).lines == ["10.88.0.1 eth1 =eth1"] * 2


def test_nccl_is_steered_past_every_interface_that_leads_nowhere(own):
    for make, undo in [
        (
            "ip link add veth1 up type veth peer name docker1; ip link set docker1 up;"
            "ip address add fe80::1/64 dev veth1 nodad",
            "veth1",
        ),
        ("ip link add br-1f up type bridge; ip address add 172.18.0.1/16 dev br-1f", "br-1f"),
        ("ip link add down0 type bridge; ip address add 10.5.0.1/24 dev down0", "down0"),
    ]:
        own.lab.sh("node2", make)
        assert own.run("-H", "node[1-2]", *SHOW).lines == ["10.77.0.1 eth0 =eth0"] * 2
        own.lab.sh("node2", f"ip link delete {undo}")
    own.lab.cluster("wire", "eth1", "10.88.0", "node1", "node2")
    assert own.run("-H", "node[1-2]", *SHOW).lines == ["10.77.0.1 eth0 free"] * 2


def test_a_setting_in_nccls_files_is_the_users_word(own):
    own.lab.cluster("wire", "ib0", "10.88.0", "node1", "node2")
    setting = "NCCL_DEBUG=WARN\nNCCL_SOCKET_IFNAME=eth\n"
    own.lab.write_home("node1", ".nccl.conf", setting)
    own.lab.sh("node2", "echo NCCL_SOCKET_IFNAME=eth >/etc/rccl.conf")
    own.lab.write_home("node3", ".nccl.conf", "#NCCL_SOCKET_IFNAME=eth\n")
    show = ["-H", "node[1-3]", "sh", "-c", "echo ${NCCL_SOCKET_IFNAME-free}"]
    assert own.run(*show).lines == ["[0] free", "[1] free", "[2] =eth0"]
    own.write("mine.conf", setting)
    assert own.run("-e", "NCCL_CONF_FILE=mine.conf", *show).out.count("free") == 3
    assert own.run("--iface", "eth0", *show).out.count("=eth0") == 3


def test_iface_by_name_or_subnet_with_each_hosts_own_name(own):
    own.lab.cluster("wire", "bond0", "10.88.0", "node1", "node2")
    own.lab.cluster("wire", "bond0.2093", "10.99.0", "node1", "node2")
    inherited = {"NCCL_SOCKET_IFNAME": "stale"}
    assert (
        own.run("-H", "node[1-2]", "--iface", "bond0", *SHOW, env=inherited).lines
        == ["10.88.0.1 bond0 =bond0"] * 2
    )
    own.lab.sh("node2", "ip link set bond0 down; ip link set bond0 name eno2 up")
    job = own.run("-H", "node[1-2]", "--iface", "10.88.0.0/16", *SHOW)
    assert job.lines == ["10.88.0.1 bond0 =bond0", "10.88.0.1 eno2 =eno2"]
    said = own.refuse("-H", "node[1-2]", "--iface", "bond0", "true")
    assert "node2: --iface bond0 fits no interface" in said
    assert "eno2 (10.88.0.2/24)" in said


def test_ipv6(own):
    own.lab.cluster("wire", "six", "fd00:1", "node1", "node2")
    job = own.run(
        "-H", "[fd00:1::1],fd00:1::2", "--ssh-option", "ProxyJump=node1", "--iface", "six", *SHOW
    )
    assert job.lines == ["fd00:1::1 six =six"] * 2


def test_hosts_that_cannot_reach_rank_0_are_named(own):
    own.lab.firewall("node1", "ip saddr 10.77.0.3 reject")
    said = own.refuse("-H", "node[1-3]", "true")
    assert "node3 cannot reach 10.77.0.1 (eth0): Connection refused" in said


def test_docker0_does_not_pass_even_where_its_port_answers(remote):
    """With one port on both hosts, node2's probe of 172.17.0.1 reaches a listener on node2."""
    listen = "import socket as s; l = s.create_server(('', 19456)); print('up'); "
    listen += "l.accept()[0].send(b'x' * 32)"
    stranger = remote.start("-H", "node2", "python3", "-c", listen).wait_for_output("up")
    said = remote.refuse("-H", "node[1-2]", "--iface", "docker0", "--master-port", 19456, "true")
    assert "node2 cannot reach 172.17.0.1 (docker0): something else answers" in said
    stranger.wait()


def test_a_master_address_is_used_as_typed(remote):
    assert (
        remote.run("-H", "node[1-2]", "--master-addr", "node1", *SHOW).lines
        == ["node1 eth0 free"] * 2
    )
    assert "node2 cannot reach 10.77.0.3" in remote.refuse(
        "-H", "node[1-2]", "--master-addr", "10.77.0.3", "true"
    )


@pytest.mark.parametrize(("typed", "exported"), [("[::1]", "::1"), (" 127.0.0.1 ", "127.0.0.1")])
def test_brackets_spaces_and_a_port_are_taken_off(here, typed, exported):
    assert here.run("--master-addr", typed, "printenv", "MASTER_ADDR").out == f"{exported}\n"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = here.run(
        "--master-addr", f"{typed.rstrip()}:{port}", "printenv", "MASTER_ADDR", "MASTER_PORT"
    )
    assert job.out.split() == [exported, str(port)]


def test_many_jobs_at_once_each_find_their_own_rank_0(site):
    site.write("meet.py", MEET)
    jobs = [site.start(*site.ranks(2), "meet.py") for _ in range(4 if site.engine.has_mpi else 20)]
    assert [job.wait().out for job in jobs] == ["[0] True\n"] * len(jobs)


SLOW_TO_NODE1 = """
    #!/usr/bin/python3
    import os, select, sys, time
    if "node1" in sys.argv:
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.close(reader), os.close(1), os.close(2)
            while data := select.select([0], [], []) and os.read(0, 1 << 16):
                time.sleep(0.3)
                os.write(writer, data)
            os._exit(0)
        os.dup2(reader, 0)
    os.execv("/usr/bin/ssh", sys.argv)
"""


def test_no_rank_meets_an_agent_on_the_master_port(remote):
    """A script stands in for a slow link, on which rank 0's host hears late of the start."""
    remote.write("bin/ssh", SLOW_TO_NODE1)
    script = "[ $RANK = 0 ] || true </dev/tcp/$MASTER_ADDR/$MASTER_PORT || true"
    env = {"PATH": f"{remote.directory}/bin:/usr/bin:/bin"}
    options = ["-H", "node[1-2]", "--agent-path", remote.binary]
    assert "Connection refused" in remote.run(*options, "bash", "-c", script, env=env).err


def test_a_chosen_port_is_checked_on_rank_0s_host_alone(remote):
    hold = (
        "import socket, time; s = socket.create_server(('', 19500)); print('up'); time.sleep(600)"
    )
    remote.start("-H", "node2", "python3", "-c", hold).wait_for_output("up")
    remote.write("meet.py", MEET)
    assert remote.run("-H", "node1,node2", "--master-port", 19500, "meet.py").out == "[0] True\n"
    said = remote.refuse("-H", "node2,node1", "--master-port", 19500, "true")
    assert "node2: cannot use --master-port 19500: Address already in use" in said
