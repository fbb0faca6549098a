"""Promise 2: what cannot be honoured is refused before any rank starts."""

import pytest


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--hostfiel x true", "did you mean --hostfile?"),
        ("--gra 5 true", "did you mean --grace?"),
        ("--nproc_per_node=2 true", "did you mean --ranks-per-node?"),
        ("-mca btl self true", "unknown option -mca"),
        ("-n", "-n needs a value"),
        ("--log --json true", "--log needs a value"),
        ("-n 0 true", "--ranks '0': expected a whole number"),
        ("-n 2x true", "--ranks '2x'"),
        ("-n 99999999999999999999 true", "from 1 to 1048576"),
        ("-n 5000 true", "more than 4096 ranks"),
        ("-n 5 -H a:2,b:2 true", "5 ranks, but there are only 4 slots"),
        ("-N 2 true", "2 hosts, but the job has 1"),
        ("--grace soon true", "--grace 'soon': expected a time"),
        ("--label fancy true", "rank|host|none"),
        ("--json=1 true", "takes no value"),
        ("--chdir= true", "the value is empty"),
        ("-e =1 true", "expected NAME=VALUE"),
        ("-e NOT_SET true", "not set here"),
        ("--hostfile absent true", "absent: No such file"),
        ("--hostfile / true", "Is a directory"),
        ("--hostfile /dev/zero true", "over the limit of 64 MiB"),
        ("-H n[1-999999999] true", "more than 65536 hosts"),
        ("-H a --hostfile b true", "keep one"),
        ("-H a --exclude a true", "leaves no host"),
        ("--engine local -H a true", "cannot reach a"),
        ("--master-addr a/b true", "expected an address"),
        ("-n 2 --show-ranks 2 true", "no rank 2"),
        ("--log /proc/none/x true", "cannot open the --log file"),
        ("--run-dir /proc/none true", "cannot use the run directory"),
        ("-n 2", "no program"),
        ("help nothing", "no command 'nothing'"),
    ],
)
def test_a_bad_command_line(here, arguments, words):
    assert words in here.refuse(*arguments.split())


def test_a_bad_hostfile_names_file_line_and_word(here):
    here.write("hosts", "h1 slots=8\nh2 lots=8\n")
    assert "hosts:2: 'lots=8'" in here.refuse("--hostfile", "hosts", "true")


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["absent"], 127, "absent: command not found"),
        (["absent.py"], 127, "absent.py does not exist"),
        (["fine"], 127, "write ./fine"),
        (["./plain"], 126, "chmod +x"),
        (["/usr"], 126, "not a file"),
        (["./bare"], 126, "no #! line"),
        (["./windows"], 126, "Windows line endings"),
        (["./orphan"], 127, "interpreter /no/such"),
        (["-e", "PATH=/none", "-m", "x"], 127, "neither python3 nor python"),
        (["--chdir", "/none", "true"], 125, "cannot enter the directory /none"),
        (["--venv", "/usr/share", "true"], 125, "no working bin/python"),
        (["--setup", "none.sh", "true"], 125, "none.sh does not exist"),
        (["--setup", "echo no module; false", "--setup", "true", "true"], 125, "no module"),
        (["--setup", "set -e; false; true", "true"], 125, "exited with status 1"),
        (["--setup", "exit 0", "true"], 125, "called exit"),
        (["--iface", "eth9", "true"], 125, "lo (127.0.0.1/8)"),
    ],
)
def test_a_fault_on_the_hosts(site, arguments, status, words):
    site.write("fine", "#!/bin/sh\n")
    site.write("plain", "#!/bin/sh\n", mode=0o644)
    site.write("bare", "echo\n")
    site.write("windows", "#!/bin/sh\r\n")
    site.write("orphan", "#!/no/such\n")
    said = site.refuse(*site.ranks(2), *arguments, status=status)
    assert words in said
    assert site.host_of(1, 2) in said
    record = site.jobs[0].record
    assert (record["status"], record["cause"]["kind"], record["attempts"]) == ("failed", "start", 0)


def test_a_setup_that_hangs_is_named_at_the_deadline(site):
    site.run(*site.ranks(2), "true")  # so that the connections are made
    said = site.refuse(*site.ranks(2), "--start-timeout", "3", "--setup", "sleep 600", "true")
    assert "not ready after 3s (--start-timeout): --setup was still running" in said
    site.jobs[1].assert_nothing_left()


def test_all_bad_hosts_are_listed_at_once(remote):
    program = remote.lab.directory / "hosts/node1/tmp/only-here"
    program.write_text("#!/bin/sh\necho ran\n")
    program.chmod(0o755)
    said = remote.refuse("-H", "node[1-3],nowhere,node1:port=1,10.77.0.99", "/tmp/only-here")
    assert "5 of the 6 hosts" in said
    assert "node2,node3: /tmp/only-here does not exist" in said
    assert "nowhere: ssh cannot resolve" in said
    assert "node1:port=1: ssh: Connection refused" in said
    assert "10.77.0.99: it is unreachable" in said


def test_a_run_directory_is_never_overwritten(here):
    here.refuse("--run-dir", "kept", "absent", status=127)
    here.run("--run-dir", "kept", "echo", "first")
    assert "already holds a run" in here.refuse("--run-dir", "kept", "echo", "second")
    assert (here.directory / "kept/rank-0.log").read_text() == "first\n"


def test_running_out_of_files_starts_no_smaller_job(here):
    job = here.run("-n", 64, "sleep", "600", wrapper=["prlimit", "--nofile=64:64"], status=125)
    assert "raise ulimit -n" in job.err
    job.assert_nothing_left()


def test_a_low_soft_limit_on_files_is_raised_for_us_alone(here):
    job = here.run(
        "-n",
        64,
        "--label",
        "none",
        "sh",
        "-c",
        "ulimit -n",
        wrapper=["prlimit", "--nofile=40:1000"],
    )
    assert job.lines == ["40"] * 64
