"""Slurm: allocations, submit and the scheduler's signals, against real Slurm."""

import json
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import REPO, TOOLS, wait_for
from harness.topology import nvidia_server, uuid

WHERE = ["sh", "-c", "echo $RANKRUN_HOST $LOCAL_RANK/$LOCAL_WORLD_SIZE"]
# It notes each signal as it comes, and ends once the test lets it.
LISTENER = """
    import os, signal, time
    def note(number, _):
        with open("got-" + os.environ["RANK"], "a") as file:
            print(signal.Signals(number).name, file=file)
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, note)
    open("got-" + os.environ["RANK"], "w").close()
    while not os.path.exists("finish"):
        time.sleep(0.01)
"""


def places(job):
    return [line.split(" ", 1)[-1] for line in job.lines]


def signals_got(site):
    return [path.read_text().split() for path in sorted(site.directory.glob("got-*"))]


def submit(site, *arguments):
    """Returns the Slurm job's id and its run directory."""
    answer = json.loads(site.run("submit", "--json", *arguments).out)
    return answer["job_id"], Path(answer["run_dir"])


def final_record(site, job_id, run_dir):
    wait_for(lambda: job_id not in site.lab.queue(), "the Slurm job to end")
    return json.loads((run_dir / "run.json").read_text())


def test_hosts_and_uneven_tasks_come_from_the_allocation_without_ssh(remote):
    logins = remote.lab.logins("node1")
    remote.allocate("--nodelist=node[1-2]", "--nodes=2", "--ntasks=3")
    job = remote.run(*WHERE)
    assert places(job) == ["node1 0/2", "node1 1/2", "node2 0/1"]
    assert job.record["allocation"] == f"Slurm job {remote.allocation.id}"
    assert remote.lab.logins("node1") == logins


def test_sruns_variables_agree_with_the_plan(remote):
    remote.allocate("--nodelist=node[1-2]", "--nodes=2", "--cpus-per-task=4")
    show = "echo $SLURM_PROCID/$SLURM_NTASKS $SLURM_LOCALID $SLURM_NODEID $SLURM_TASKS_PER_NODE"
    assert places(remote.run("-n", 3, "sh", "-c", show)) == [
        "0/3 0 0 2,1",
        "1/3 1 0 2,1",
        "2/3 0 1 2,1",
    ]


@pytest.mark.parametrize(
    ("request_", "devices"),
    [
        ("--nodes=2 --ntasks-per-node=1 --gres=gpu:2", [2, 2]),
        ("--nodes=2 --ntasks=3 --gpus-per-task=1", [2, 1]),
        ("--nodes=2 --exclusive", [4, 4]),
    ],
)
def test_each_allocated_gpu_gets_a_rank(remote, request_, devices):
    """The lab's GPUs are entries in gres.conf."""
    remote.allocate("--nodelist=node[1-2]", *request_.split())
    ranks = json.loads(remote.run("plan", "--json").out)["ranks"]
    assert [(rank["host"], rank["devices"]) for rank in ranks] == [
        (f"node{host + 1}", [str(gpu)]) for host in (0, 1) for gpu in range(devices[host])
    ]


@pytest.mark.parametrize(
    ("request_", "options", "words"),
    [
        ("--nodes=2 --ntasks=4", "-n 5", r"5 ranks, but Slurm job \d+ has 4 tasks"),
        ("--nodes=2", "-N 3", r"3 hosts, but Slurm job \d+ has 2"),
        ("--nodes=1 --cpus-per-task=2", "-n 3", "3 ranks, but the allocation has 2 CPUs"),
        ("--nodes=1 --cpus-per-task=4 --gres=gpu:2", "-n 3", r"3 .*\b2\b"),
        ("--nodelist=node1", "--engine slurm -H node2", "node2, which is not a node of Slurm job"),
    ],
)
def test_more_than_the_allocation_is_refused(remote, request_, options, words):
    remote.allocate(*request_.split())
    assert re.search(words, remote.refuse(*options.split(), "true"))


def test_from_a_shell_inside_srun_pty(remote, terminal):
    step = ["srun", "--nodelist=node[1-2]", "--nodes=2", "--ntasks-per-node=2", "--pty"]
    shell = ["sh", "-c", 'if [ -t 0 ]; then "$@"; fi', "-"]
    job = remote.start(*WHERE, wrapper=step + shell, **terminal.streams)
    terminal.wait_for("[3] node2 1/2")
    job.wait()


def test_started_once_per_task_it_refuses(remote):
    said = remote.refuse("true", wrapper=["srun", "--ntasks=2"])
    assert said.count("srun has started 2 copies of rankrun") == 2


def test_tasks_started_from_a_shell_inside_srun_pty_refuse_too(remote, terminal):
    remote.allocate("--nodes=2")
    steps = ["srun", "-N1", "-n1", "--pty", "srun", "--overlap", "-N2", "-n2"]
    job = remote.start("true", wrapper=steps, **terminal.streams)
    terminal.wait_for("srun has started 2 copies")
    job.wait(125)


def batch_output(site, request, line):
    """Of a batch script of the user's own."""
    script = site.write("job.sh", f"#!/bin/bash\nPATH=$PATH:{site.directory}\n{line}\n")
    site.lab.sh("trainer@head", f"cd {site.directory}; {request} -o out {script}")
    wait_for(lambda: not site.lab.queue())
    lines = (site.directory / "out").read_text().splitlines()
    return sorted(line for line in lines if "ranks share" not in line)


@pytest.mark.parametrize(
    ("line", "devices"),
    [
        ("srun -N1 -n1 --gpus-per-node=1 rankrun", ["0"]),
        ("CUDA_VISIBLE_DEVICES=2,3 rankrun -N 1", ["2,3", "2,3"]),
    ],
)
def test_a_run_keeps_to_the_share_that_it_is_given(remote, line, devices):
    line += " --label none printenv CUDA_VISIBLE_DEVICES"
    assert batch_output(remote, "sbatch -N2 --gpus-per-node=4", line) == devices


@pytest.mark.parametrize(("options", "devices"), [("", ["0,1"] * 2), ("-n 4", ["0,1,2,3"] * 4)])
def test_a_whole_node_with_fewer_gpus_asked_for(remote, options, devices):
    line = f"rankrun {options} --label none printenv CUDA_VISIBLE_DEVICES"
    assert batch_output(remote, "sbatch -N1 --exclusive --gres=gpu:2", line) == devices


@pytest.mark.parametrize(("cpus", "overlaps"), [("0-7", True), ("0-1", False)])
def test_the_step_overlaps_unless_a_nodes_gpus_span_more_sockets(remote, cpus, overlaps):
    """A stand-in for scontrol gives the lab's nodes two sockets, and node2 those cores."""
    remote.write(
        "bin/scontrol",
        f"""
        #!/bin/sh
        echo "$*" >>asked
        case "$*" in
        -d*) echo "JobId=$4 JobName=a"
            echo "  Nodes=node1 CPU_IDs=0-7 GRES=gpu:4(IDX:0-3)"
            echo "  Nodes=node2 CPU_IDs={cpus} GRES=gpu:4(IDX:0-3)"
            echo "  TresPerNode=gres:gpu:4";;
        *node*) PATH=${{PATH#*:}} scontrol "$@" |
            sed 's/Gres=[^ ]*/Gres=gpu:4(S:0-1)/; s/CoresPerSocket=[0-9]*/CoresPerSocket=4/';;
        esac
        """,
    )
    remote.write("bin/srun", '#!/bin/sh\necho "$*" >step\nPATH=${PATH#*:} exec srun "$@"\n')
    batch_output(remote, "sbatch -N2 --gres=gpu:4", "PATH=$PWD/bin:$PATH rankrun true")
    assert ("--overlap" in (remote.directory / "step").read_text()) == overlaps
    assert (remote.directory / "asked").read_text().count("show node") == 1


def test_gpus_come_with_their_share_of_cores(remote):
    """A node of the lab has 8 cores and 4 GPUs."""
    show = ["--slurm-arg=--gres=gpu:2", "--label", "none", "printenv", "SLURM_JOB_CPUS_PER_NODE"]
    assert remote.run("-N", 2, *show).lines == ["4(x2)"] * 4
    assert remote.run("--slurm-arg=--cpus-per-task=3", *show).lines == ["3"] * 2


def test_a_batch_job_that_a_rank_queued_ignores_that_ranks_variables(remote):
    stale = "SLURM_STEP_NUM_TASKS=5 SLURM_NTASKS=5 SLURM_PROCID=3"
    show = "rankrun sh -c 'echo $SLURM_NTASKS $SLURM_LABELIO'"
    assert batch_output(remote, f"{stale} sbatch -N2 --mincpus=2", show) == ["[0] 2", "[1] 2"]


def test_each_task_of_an_array_is_a_run(remote):
    _, run_dir = submit(remote, "--slurm-arg=--array=0-1", "printenv", "RANKRUN_RUN_ID")
    wait_for(lambda: not remote.lab.queue())
    assert [(run_dir / f"task-{task}/rank-0.log").read_text() for task in (0, 1)] == [
        f"{run_dir.name}-task-{task}\n" for task in (0, 1)
    ]
    assert "already holds a run" in remote.refuse("submit", "--run-dir", run_dir, "true")


def test_submit_does_not_wait_to_find_a_fault(remote):
    sizes = ["-N", 2, "--ranks-per-node", 2, "-n", 5]
    assert "make 4 ranks, but -n says 5" in remote.refuse("submit", *sizes, "true")
    assert "absent.py does not exist here" in remote.run("submit", "absent.py").err
    remote.lab.sh("head", "echo node2:2 >/tmp/only-here")
    job = submit(remote, "--hostfile", "/tmp/only-here", "true")
    assert [rank["host"] for rank in final_record(remote, *job)["plan"]["ranks"]] == ["node2"] * 2
    wait_for(lambda: not remote.lab.queue())


def test_options_obtain_an_allocation_under_any_engine(remote):
    for engine in ("auto", "ssh", "openmpi"):
        job = remote.run("--partition", "lab", "--engine", engine, "-N", 2, "-n", 3, *WHERE)
        assert [place.split()[1] for place in places(job)] == ["0/2", "1/2", "0/1"]
    wait_for(lambda: not remote.lab.queue(), "the allocations to be given back")


def test_the_wait_is_shown_and_can_be_given_up(remote):
    remote.allocate("--nodes=3", "--exclusive")
    held, remote.allocation = remote.allocation, None
    impatient = remote.start("--partition", "lab", "true").wait_for_output("waiting in the queue")
    patient = remote.start("--partition", "lab", "echo", "ran").wait_for_output("reason: ")
    assert "while waiting for an allocation" in impatient.signal(signal.SIGINT).wait(130).err
    held.close()
    assert patient.wait().out == "ran\n"
    wait_for(lambda: not remote.lab.queue(), "the allocations to be given back")


def test_a_killed_controller_gives_its_allocation_back(remote):
    job = remote.start("--partition", "lab", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for_output("up").signal(signal.SIGKILL).wait_until_nothing_left()
    wait_for(lambda: not remote.lab.queue(), "the allocation to be given back")


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_rejected_request_is_given_in_slurms_words(remote, command):
    assert "invalid partition specified: none" in remote.refuse(
        command, "--partition", "none", "true"
    )
    assert not list(remote.jobs[0].directory.glob("rankrun/*"))


def test_submit_runs_the_same_job(remote):
    words = ["a b", "$HOME", "'\"", "x\ny", "#SBATCH --nodes=9"]
    show = remote.write("show.py", "import os, sys; print(os.environ['X'], sys.argv[1:])")
    job_id, run_dir = submit(remote, "-N", 2, "-e", "X=$y", show, *words)
    assert final_record(remote, job_id, run_dir)["status"] == "succeeded"
    assert (run_dir / "rank-1.log").read_text() == f"$y {words}\n"
    assert "[0] $y" in (remote.directory / f"slurm-{job_id}.out").read_text()
    said = remote.run("submit", "true").out
    assert re.fullmatch(r"Submitted Slurm job \d+\nRun directory: /.*\n", said)
    wait_for(lambda: not remote.lab.queue())


def test_ddp_trains_by_submit(remote):
    script = shutil.copy(REPO / "examples/ddp/train.py", remote.directory)
    job_id, run_dir = submit(remote, "-N", 2, "--venv", TOOLS / "torch", script, "--steps", 100)
    record = final_record(remote, job_id, run_dir)
    assert record["status"] == "succeeded"
    assert len({rank["host"] for rank in record["plan"]["ranks"]}) == 2
    assert float(re.findall(r"loss (\S+)", (run_dir / "rank-0.log").read_text())[-1]) < 0.2


def submit_listeners(site, *options):
    job = submit(site, "-N", 2, *options, site.write("listener.py", LISTENER))
    wait_for(lambda: len(signals_got(site)) == 2, "the ranks to start")
    return job


def check_each_signal_comes_once(site, mpi):
    job_id, run_dir = submit_listeners(site, *mpi)
    agents = [site.jobs[0].agent(rank) for rank in (0, 1)]
    expected = []
    for flags in ("--signal=USR1", "--signal=USR1 --batch", "--signal=USR1 --full", ""):
        site.lab.sh("trainer@head", f"scancel {flags} {job_id}")
        expected.append("SIGUSR1" if flags else "SIGTERM")
        wait_for(lambda: min(map(len, signals_got(site))) >= len(expected), f"scancel {flags}")
        # An agent takes what it hears within three seconds of reading a signal for one sending.
        wait_for(lambda: not any(each.status("ShdPnd") for each in agents), "the agents to read")
        site.lab.sh("head", "sleep 3.2" if flags else "sleep 1.2")
    site.write("finish", "")
    record = final_record(site, job_id, run_dir)
    assert signals_got(site) == [expected] * 2
    assert (record["status"], record["exit_code"]) == ("stopped", 0)
    assert "stopped by SIGTERM from Slurm" in (site.directory / f"slurm-{job_id}.out").read_text()
    site.jobs[0].wait_until_nothing_left()


@pytest.mark.parametrize(
    ("tracking", "mpi"),
    [
        ("linuxproc", []),
        pytest.param("linuxproc", ["--mpi"], marks=pytest.mark.full),
        pytest.param("pgid", [], marks=pytest.mark.full),
        pytest.param("pgid", ["--mpi"], marks=pytest.mark.full),
    ],
)
def test_the_schedulers_signals_reach_each_rank_once(slurm_with, tracking, mpi):
    site = slurm_with(f"ProctrackType=proctrack/{tracking}", "KillWait=60")
    check_each_signal_comes_once(site, mpi)


@pytest.mark.parametrize("how", ["run", "submit"])
def test_scancel_leaves_nothing(remote, how):
    untidy = "(setsid sh -c 'trap \"\" TERM; touch up-$RANK; exec sleep 600' &); exec sleep 600"
    job = remote.start(how, "--partition", "lab", "-N", 2, "sh", "-c", untidy)
    wait_for(lambda: len(list(remote.directory.glob("up-*"))) == 2)
    (job_id,) = remote.lab.queue()
    remote.lab.sh("trainer@head", f"scancel {job_id}")
    job.wait(143 if how == "run" else 0).wait_until_nothing_left()
    assert (job.record["status"], job.record["cause"]) == ("stopped", None)
    wait_for(lambda: not remote.lab.queue())


@pytest.mark.full
def test_preemption_reaches_the_ranks_and_a_requeued_job_is_one_run(slurm_with):
    site = slurm_with(
        "PreemptType=preempt/partition_prio",
        "PreemptMode=REQUEUE",
        "PartitionName=urgent Nodes=ALL PriorityTier=9",
    )
    job_id, run_dir = submit_listeners(site, "--grace", "2")
    site.lab.sh("trainer@head", "srun -p urgent -N 3 --exclusive true")
    # Slurm sends a notice and then the end, also under bare srun. The two may merge.
    assert [got in (["SIGTERM"], ["SIGTERM"] * 2) for got in signals_got(site)] == [True, True]
    assert json.loads((run_dir / "run.json").read_text())["status"] == "queued"
    site.write("finish", "")
    site.lab.sh("head", f"scontrol update job {job_id} StartTime=now")
    record = final_record(site, job_id, run_dir)
    assert (record["status"], record["attempts"]) == ("succeeded", 2)


def test_ranks_can_save_before_the_time_limit(remote):
    """The ranks must have started after three quarters of the time."""
    script = "trap 'echo saved; exit' TERM; sleep 600 & wait"
    job = remote.run("--time", "7s", "-N", 2, "sh", "-c", script, status=124)
    assert job.lines == ["[0] saved", "[1] saved"]
    assert "stopped for the time limit of 7s" in job.err


@pytest.mark.full
@pytest.mark.parametrize("how", ["run", "submit"])
def test_slurms_own_warning_of_the_time_limit(remote, how):
    job = remote.start(how, "--time", "1m", "-N", 2, remote.write("listener.py", LISTENER))
    wait_for(lambda: signals_got(remote) == [["SIGTERM"]] * 2, "the warning")
    remote.write("finish", "")
    wait_for(lambda: not remote.lab.queue())
    assert (job.record["status"], job.record["exit_code"]) == ("stopped", 124)
    assert signals_got(remote) == [["SIGTERM"]] * 2


SAVER = "trap 'sleep 1; echo saved; exit 0' TERM; sleep 600 & wait"


@pytest.mark.full
def test_ranks_can_save_before_the_end_of_ones_own_batch_job(remote):
    said = batch_output(remote, "sbatch -N1 -t 1", f'rankrun sh -c "{SAVER}"; echo status $?')
    assert said[-2:] == ["saved", "status 124"]
    assert "rankrun: stopped for the time limit of the Slurm job" in said


def test_slurm_is_asked_again_before_ranks_are_stopped_for_its_limit(here):
    """A stand-in for scontrol, whose job has 7 seconds left when asked first, and then 2."""
    here.write(
        "bin/scontrol",
        """
        #!/bin/sh
        [ "$3" = job ] || exit
        [ -e asked ] && times="00:01:58 TimeLimit=00:02:00" || times="00:00:53 TimeLimit=00:01:00"
        echo "JobId=7 JobState=RUNNING RunTime=$times" | tee -a asked
        """,
    )
    env = {"SLURM_JOB_ID": 7, "SLURMD_NODENAME": "here"}
    env["PATH"] = f"{here.directory}/bin:/usr/bin:/bin"
    job = here.run("sh", "-c", SAVER, env=env, status=124)
    assert (job.lines, job.record["status"]) == (["saved"], "stopped")
    assert (here.directory / "asked").read_text().count("JobId") == 2


def test_strangers_at_the_link_port_change_nothing(remote):
    remote.allocate("--nodes=2")
    strangers = remote.write(
        "strangers.py",
        """
        import os, socket, sys
        silent = [socket.create_connection(("head", 7077)) for _ in range(300)]
        for junk in (b"GET / HTTP/1.0\\r\\n\\r\\n" * 9, os.urandom(5000), b"x"):
            try:
                socket.create_connection(("head", 7077)).sendall(junk)
            except ConnectionError:
                pass
        if sys.argv[1:]:
            os.execv("/usr/bin/srun", ["srun", *sys.argv[1:]])
        """,
    )
    remote.write("bin/srun", f'#!/bin/sh\nexec python3 {strangers} "$@"\n')
    path = {"PATH": f"{remote.directory}/bin:/usr/bin:/bin"}
    job = remote.run("--link-port", 7077, "sh", "-c", f"python3 {strangers}; echo ran", env=path)
    assert (job.lines, job.err) == (["[0] ran", "[1] ran"], "")


@pytest.mark.parametrize(
    ("verb", "options", "words"),
    [
        ("drop", ["--start-timeout", 4], "node2: not ready after 4s .* never reported"),
        ("reject", [], "node2: .* cannot reach"),
    ],
    ids=["drop", "reject"],
)
def test_a_node_whose_agent_cannot_report(own_slurm, verb, options, words):
    own_slurm.lab.firewall("head", f"ip saddr 10.77.0.2 tcp dport 7077 {verb}")
    own_slurm.allocate("--nodelist=node[1-2]", "--nodes=2")
    said = own_slurm.refuse("--link-port", 7077, *options, "true")
    assert re.search(words, said)
    assert "node1" not in said
    own_slurm.jobs[0].wait_until_nothing_left()


def test_a_crashed_node_is_named(own_slurm):
    own_slurm.allocate("--nodelist=node[1-2]", "--nodes=2")
    job = own_slurm.start("--lost-timeout", 3, "sh", "-c", "echo up; exec sleep 600")
    job.wait_for_output("up", 2)
    own_slurm.lab.cluster("crash", "node2")
    assert "lost host node2" in job.wait(125).err
    job.wait_until_nothing_left()
    own_slurm.allocation = None


def test_ranks_keep_to_a_pbs_jobs_share_of_the_gpus(remote):
    """Stand-ins: PBS's variables, the file of its cgroups hook, and the hosts' topology."""
    nodes = remote.write("7.pbs", "node1\nnode2\n")
    env = {"PBS_NODEFILE": nodes, "PBS_JOBID": "7.pbs", "CUDA_VISIBLE_DEVICES": uuid(0)}
    xml = nvidia_server().save(remote.directory / "machine.xml")
    show = ["-e", f"HWLOC_XMLFILE={xml}", "printenv", "CUDA_VISIBLE_DEVICES"]
    assert "which of this host's 4 are the job's" in remote.refuse(*show, env=env)
    assert remote.run("--devices", 1, *show, env=env).lines == ["[0] 1", "[1] 1"]
    remote.write("7.pbs.env", f"CUDA_VISIBLE_DEVICES={uuid(3)}\nCUDA_DEVICE_ORDER=PCI_BUS_ID")
    job = remote.run(*show, env=env)
    assert (job.lines, job.err) == ([f"[0] {uuid(3)}", f"[1] {uuid(3)}"], "")


def test_pbs_and_lsf_supply_hosts(remote):
    """Their variables stand in for the schedulers themselves."""
    nodes = remote.write("nodes", "node2\nnode2\nnode1\n")
    for env in (
        {"PBS_NODEFILE": nodes, "PBS_JOBID": "7.pbs"},
        {"LSB_MCPU_HOSTS": "node2 2 node1 1", "LSB_JOBID": "7"},
    ):
        assert places(remote.run(*WHERE, env=env)) == ["node2 0/2", "node2 1/2", "node1 0/1"]
        assert "4 ranks, but" in remote.refuse("-n", 4, "true", env=env)


def test_slots_that_are_cores_give_way_to_the_gpus(here):
    """Stand-ins: LSF's variables, and the host's topology."""
    xml = nvidia_server().save(here.directory / "machine.xml")
    job = here.run("plan", "--json", "--topology", xml, "true", env={"LSB_MCPU_HOSTS": "a 32 b 32"})
    assert json.loads(job.out)["world_size"] == 8


def test_what_the_step_has_set_wins_and_an_outer_steps_network_is_dropped(slurm_with):
    site = slurm_with("TaskProlog=/shared/prolog")
    prolog = site.lab.shared / "prolog"
    prolog.write_text("#!/bin/sh\necho export LD_LIBRARY_PATH=/image/lib\n")
    prolog.chmod(0o755)
    site.allocate("--nodes=1")
    env = {"LD_LIBRARY_PATH": "/caller", "SLINGSHOT_VNIS": "7", "PALS_RANKID": "3"}
    show = "echo $LD_LIBRARY_PATH $SLINGSHOT_VNIS $PALS_RANKID"
    assert site.run("sh", "-c", show, env=env).lines == ["/image/lib"]


def test_a_failing_node_is_named_in_whatever_order_slurm_numbers_the_tasks(remote):
    """A stand-in for a Slurm that orders by topology: srun is made to put task 0 on node2."""
    remote.write(
        "bin/srun",
        """
        #!/bin/bash
        words=("${@/--nodelist=*/--nodelist=node2,node1}")
        words=("${words[@]/--nodes=2/--quiet}")
        exec /usr/bin/srun "${words[@]/--ntasks-per-node=1/--distribution=arbitrary}"
    """,
    )
    remote.lab.sh("node1", f"cp {remote.binary} /tmp/{remote.directory.name}-agent")
    remote.allocate("--nodelist=node[1-2]", "--nodes=2")
    path = {"PATH": f"{remote.directory}/bin:/usr/bin:/bin"}
    said = remote.refuse("--agent-path", f"/tmp/{remote.directory.name}-agent", "true", env=path)
    assert "node2: " in said
    assert "node1" not in said
