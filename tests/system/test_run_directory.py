"""A run directory is private, and the user's files in it stay the user's."""

import contextlib
import json
import stat

import pytest
from harness import wait_for


def command(site, *words, **more):
    return site.run(*words, env={"XDG_STATE_HOME": site.directory / "state"}, **more)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def is_private(path):
    with contextlib.suppress(FileNotFoundError):  # a live run renames its drafts
        mode = path.stat().st_mode
        return stat.S_IMODE(mode) == (0o700 if stat.S_ISDIR(mode) else 0o600)
    return True


@pytest.mark.parametrize(
    "name", ["run.json", "rank-0.log", "rank-17.log", "roles/mine", "rankrun.log"]
)
def test_a_file_of_the_users_is_not_written_to(here, name):
    text = '{"format": 1, "run_id": "mine", "attempts": 0, "loss": 3}'
    path = here.write(f"e/{name}", text)
    said = here.refuse("--detach", "--run-dir", "e", "echo", "ran")
    assert f"already holds '{name.split('/')[0]}'" in said
    assert path.read_text() == text
    assert len(list((here.directory / "e").iterdir())) == 1


def test_a_link_is_not_followed_or_replaced(here):
    link = here.write("e/keep", "").with_name("run.json")
    link.symlink_to("../absent")
    assert "already holds 'run.json'" in here.refuse("--run-dir", "e", "true")
    assert link.is_symlink()


def test_files_with_names_near_rankruns_own_stay(here):
    names = ["run.json.new", ".reserve", ".mailbox/inbox", "rank-a.log"]
    paths = [here.write(name, "mine") for name in names]
    command(here, "--detach", "--run-dir", ".", "sleep", 600)
    command(here, "stop")
    assert [path.read_text() for path in paths] == ["mine"] * len(names)


def test_a_job_may_write_its_own_run_json_there(here):
    script = """until grep -q '"attempts": 1' e/run.json; do sleep 0.01; done
                echo results >e/run.json; echo done"""
    command(here, "--run-dir", "e", "sh", "-c", script)
    assert (here.directory / "e/run.json").read_text() == "results\n"
    assert json.loads(command(here, "ps", "e", "--json").out)["status"] == "succeeded"
    assert command(here, "logs").out == "done\n"


def test_prune_keeps_what_the_job_saved_in_its_run_directory(here):
    run_id = json.loads(command(here, "--json", "-n", 2, "true").out)["run_id"]
    directory = here.directory / "state/rankrun" / run_id
    for name in ("ckpt.pt", "saved/rank-0.log", "task-1/ckpt.pt", "task-2/rank-0.log"):
        here.write(directory / name, "")
    (directory / "link").symlink_to(here.write("elsewhere/rank-0.log", "").parent)
    record = directory / "run.json"
    record.write_text(record.read_text().replace('ed": "20', 'ed": "19'))
    assert "a unit" in command(here, "prune", "--older-than", 30, status=125).err
    assert record.exists()
    said = command(here, "prune", "--older-than", "30d").out
    assert f"Kept {directory}/" in said
    left = {str(path.relative_to(directory)) for path in directory.rglob("*")}
    assert left == {"ckpt.pt", "saved", "saved/rank-0.log", "task-1", "task-1/ckpt.pt", "link"}
    assert (directory / "link/rank-0.log").exists()


def test_records_are_private_whatever_the_umask(here):
    mine = here.write("mine/old.log", "", mode=0o644).parent
    mine.chmod(0o755)
    here.write("job.yaml", "roles:\n  a: {command: [sh, -c, 'umask; exec sleep 600'], ranks: 1}")
    loose = ["sh", "-c", 'umask 0; exec "$@"', "sh"]
    options = ["--detach", "--run-dir", "mine/new/run", "--log", "mine/logs/all.log"]
    command(here, *options, "-f", "job.yaml", wrapper=loose)
    wait_for(lambda: "0000" in command(here, "logs").out)
    command(here, "ps", "latest")
    state = here.directory / "state"
    made = {*mine.rglob("*"), state, *state.rglob("*")} - {mine / "old.log"}
    assert {"run.json", "rank-0.log", "rankrun.log", "all.log"} < {path.name for path in made}
    assert [path for path in made if not is_private(path)] == []
    command(here, "stop")
    command(here, "--run-dir", "mine", "--log", "mine/old.log", "true", wrapper=loose)
    assert [mode_of(mine / name) for name in (".", "old.log", "run.json")] == [0o755, 0o644, 0o600]


def test_rerun_drops_each_run_dir_of_rankruns_and_none_of_the_programs(here):
    here.write("job.yaml", "run-dir: first\ncommand: echo\n")
    here.run("-f", "job.yaml", "--", "--run-dir", "first")
    assert "-f job.yaml -- --run-dir first\n" in here.run("rerun", "--dry-run", "first").err
    here.run("--run-dir", "second", "torchrun", "--log-dir", "logs", "--no-python", "true")
    assert "--run-dir" not in here.run("rerun", "second").err
