"""Promises 1 and 8: a rank's arguments, variables and directory, on every engine."""

import ast
import subprocess

import pytest

SHOW = """
    import os, sys
    print(repr({"argv": [os.fsencode(word) for word in sys.argv[1:]],
                "env": dict(os.environ), "cwd": os.getcwd()}))
"""


def seen_by_ranks(site, count, *options, arguments=(), **more):
    job = site.run(*site.ranks(count), *options, site.write("show.py", SHOW), *arguments, **more)
    return [ast.literal_eval(job.log(rank).decode()) for rank in range(count)]


def test_arguments_arrive_byte_for_byte(site):
    words = [b"--opt=several words", b"'\"", b"$HOME $$ `id`", b"*", b"a\nb", b"", b":", b"\\"]
    words += [b"\xff\xfe", b"--r=16", b"--log", b"--help", b"--", b"-n", b"x" * 100_000]
    assert [rank["argv"] for rank in seen_by_ranks(site, 2, arguments=words)] == [words, words]


def test_identity_is_that_of_torchrun_and_matches_the_record(site):
    count = 3 if site.engine.takes_uneven_hosts else 4
    ranks = [rank["env"] for rank in seen_by_ranks(site, count)]
    hosts = [site.host_of(rank, count) for rank in range(count)]
    record = site.jobs[0].record
    for rank, env in enumerate(ranks):
        expected = {
            "RANK": rank,
            "ROLE_RANK": rank,
            "WORLD_SIZE": count,
            "ROLE_WORLD_SIZE": count,
            "LOCAL_RANK": hosts[:rank].count(hosts[rank]),
            "LOCAL_WORLD_SIZE": hosts.count(hosts[rank]),
            "GROUP_RANK": sorted(set(hosts)).index(hosts[rank]),
            "GROUP_WORLD_SIZE": len(set(hosts)),
            "MASTER_ADDR": "10.77.0.1" if site.lab else "127.0.0.1",
            "MASTER_PORT": record["plan"]["master_port"],
            "RANKRUN_HOST": hosts[rank],
            "RANKRUN_RUN_ID": record["run_id"],
            "TORCHELASTIC_RUN_ID": record["run_id"],
            "RANKRUN_ATTEMPT": 0,
            "RANKRUN_THREADS": env["OMP_NUM_THREADS"],
            "TORCHELASTIC_USE_AGENT_STORE": False,
        }
        assert {name: env[name] for name in expected} == {k: str(v) for k, v in expected.items()}
        assert record["plan"]["ranks"][rank]["env"].items() <= env.items()


def test_each_layer_of_the_environment_beats_the_one_before(site):
    caller = {
        "A": "caller",
        "B": "caller",
        "C": "caller",
        "GONE": "x",
        "P": "/old",
        "ODD": "a b\n$c'",
    }
    options = [
        "--setup",
        "export B=setup C=setup OMP_NUM_THREADS=5",
        "-e",
        "C=$flag",
        "--unset",
        "GONE",
    ]
    options += ["--prepend", "P=/new", "--prepend", "FRESH=/only", "-e", "EMPTY="]
    for rank in seen_by_ranks(site, 2, *options, env=caller):
        names = [
            "A",
            "B",
            "C",
            "GONE",
            "P",
            "FRESH",
            "ODD",
            "EMPTY",
            "OMP_NUM_THREADS",
            "RANKRUN_THREADS",
        ]
        assert [rank["env"].get(name) for name in names] == [
            "caller",
            "setup",
            "$flag",
            None,
            "/new:/old",
            "/only",
            "a b\n$c'",
            "",
            "5",
            "5",
        ]


def test_the_users_word_beats_derived_values(site):
    options = ["-e", "GLOO_SOCKET_IFNAME=mine", "--unset", "PYTHONUNBUFFERED"]
    for rank in seen_by_ranks(site, 2, *options, env={"OMP_NUM_THREADS": 7}):
        assert rank["env"]["GLOO_SOCKET_IFNAME"] == "mine"
        assert rank["env"]["OMP_NUM_THREADS"] == "7"
        assert "PYTHONUNBUFFERED" not in rank["env"]


def test_an_outer_launch_cannot_contradict_the_plan(site):
    outer = {"RANK": 9, "PMI_RANK": 9, "SLURM_PROCID": 9, "OMPI_COMM_WORLD_RANK": 9, "NODE_RANK": 9}
    outer["TORCHELASTIC_USE_AGENT_STORE"] = "True"
    options = ["--setup", "export LOCAL_RANK=9 MASTER_PORT=1", "-e", "WORLD_SIZE=9"]
    env = seen_by_ranks(site, 2, *options, env=outer)[0]["env"]
    assert (env["RANK"], env["LOCAL_RANK"], env["WORLD_SIZE"]) == ("0", "0", "2")
    assert env["MASTER_PORT"] != "1"
    assert env["TORCHELASTIC_USE_AGENT_STORE"] == "False"
    assert {
        env.get(name, "0") for name in ("PMI_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK")
    } == {"0"}
    assert "NODE_RANK" not in env
    assert "--env WORLD_SIZE has no effect" in site.jobs[0].err


def test_ranks_start_in_the_callers_directory_or_the_chosen_one(site):
    odd = site.write("a b'$c/keep", "").parent
    assert {rank["cwd"] for rank in seen_by_ranks(site, 2)} == {str(site.directory)}
    for rank in seen_by_ranks(site, 2, "--chdir", odd.name):
        assert rank["cwd"] == rank["env"]["PWD"] == str(odd)


def test_setup_runs_once_per_host_and_hands_on_its_limits(site):
    site.write(
        "env.sh", "echo ran >>ran-$(hostname); ulimit -n 123; umask 027; exec 3>&1 4>&1; cd /"
    )
    job = site.run(
        *site.ranks(4),
        "--setup",
        "env.sh",
        "--label",
        "none",
        "sh",
        "-c",
        "echo $(ulimit -n) $(umask) $PWD",
    )
    assert job.lines == [f"123 0027 {site.directory}"] * 4
    machines = (2 + site.engine.has_mpi) if site.lab else 1  # a launcher is looked up after it too
    assert [path.read_text() for path in site.directory.glob("ran-*")] == ["ran\n"] * machines


def test_venv_chooses_the_python_for_scripts_and_modules(site):
    venv = site.directory / "venv"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", venv], check=True)
    site.write("where.py", "import sys; print(sys.prefix, sys.argv[1:])")
    for program in (["where.py"], ["-m", "where"]):
        job = site.run(*site.ranks(2), "--venv", "venv", *program, "-q")
        assert job.lines == [f"[{rank}] {venv} ['-q']" for rank in (0, 1)]
    activated = site.run(*site.ranks(2), "where.py", env={"PATH": f"{venv}/bin:/usr/bin:/bin"})
    assert activated.out.count(str(venv)) == 2


def test_a_rank_starts_clean_whatever_the_caller_left(site):
    untidy = ["bash", "-c", 'trap "" INT PIPE CHLD; exec 7</dev/null; exec "$@"', "-"]
    job = site.run(
        *site.ranks(1), "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", wrapper=untidy
    )
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in job.lines] == [0, 0]
    job = site.run(*site.ranks(1), "sh", "-c", "echo $PMI_FD; ls /proc/self/fd", wrapper=untidy)
    wiring, *open_fds = job.out.splitlines()
    assert set(open_fds) - {wiring} == {"0", "1", "2", "3"}


@pytest.mark.parametrize(
    ("ending", "status"), [("exit 7", 7), ("exit 255", 255), ("kill -SEGV $$", 139)]
)
def test_the_exit_status_is_the_failing_ranks(site, ending, status):
    job = site.run(
        *site.ranks(4), "sh", "-c", f"[ $RANK = 2 ] && {ending}; exec sleep 600", status=status
    )
    assert (job.record["status"], job.record["exit_code"]) == ("failed", status)


def test_two_runs_from_one_directory_share_nothing(site):
    jobs = [site.start(*site.ranks(2), "-e", f"X={x}", "sh", "-c", "echo $X") for x in (32, 128)]
    assert [job.wait().lines for job in jobs] == [["[0] 32", "[1] 32"], ["[0] 128", "[1] 128"]]
