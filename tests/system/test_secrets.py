"""Promise 9: secrets stay secret."""

from harness import processes, wait_for


def test_values_reach_ranks_but_no_arguments_record_or_message(site):
    script = site.write(
        "train",
        """
        #!/bin/sh
        echo "$WANDB_API_KEY $PLAIN $PASSED $HF_TOKEN $FROM_SETUP" >"seen-$RANK"
        echo up
        until [ -e finish ]; do sleep 0.02; done
        """,
    )
    tag = site.directory.name
    values = [f"hush{number}{tag}" for number in range(5)]
    env = {"WANDB_API_KEY": values[0], "PLAIN": values[1], "PASSED": values[2]}
    options = ["-v", "-e", "PASSED", "-e", f"HF_TOKEN={values[3]}", "-e", "OPEN=shown"]
    options += [
        "--setup",
        f"export FROM_SETUP={values[4]}; touch in-setup; until [ -e go ]; do sleep 0.02; done",
    ]

    def visible():
        return b"".join(
            process.arguments for process in processes.everyone() if process.name != "nsenter"
        )

    job = site.start(*site.ranks(2), *options, script, env=env)
    wait_for((site.directory / "in-setup").exists)
    arguments = visible()
    site.write("go", "")
    job.wait_for_output("] up", 2)
    arguments += visible()
    site.write("finish", "")
    job.wait()

    assert (site.directory / "seen-1").read_text().split() == values
    everything = (
        arguments.decode(errors="replace") + job.err + (job.run_dir / "run.json").read_text()
    )
    assert [value for value in values if value in everything] == []
    recorded = job.record["plan"]["ranks"][0]["env"]
    assert (recorded["HF_TOKEN"], recorded["PASSED"], recorded["OPEN"]) == ("***", "***", "shown")
    assert job.run_dir.stat().st_mode & 0o077 == 0


def test_a_programs_secret_argument_is_not_recorded(here):
    job = here.run("echo", "--api-key", "hush")
    assert job.out == "--api-key hush\n"
    assert job.record["plan"]["ranks"][0]["argv"] == ["echo", "--api-key", "***"]


def test_errors_do_not_repeat_a_value(here):
    assert "hush" not in here.refuse("-e", "BAD TOKEN=hush", "true")
    assert "hush" not in here.refuse("--evn=TOKEN=hush", "true")
    assert "hush" not in here.refuse("-e", "HF_TOKEN hush", "true")
    for setup in ("export HF_TOKEN=hush (", "set -x; export API_KEY='a hush'; false"):
        assert "hush" not in here.refuse("--setup", setup, "true") + str(here.jobs[-1].record)
