"""A run's step, loss and rate in ps, top and its page; warnings; and where its time has gone."""

import json
import re
import signal

import pytest
from harness import TOOLS, wait_for

STEPS = """
    for step in 1 2 3 4; do echo "step $step/10 loss 0.$((9 - step)) | 900 tok/s"; sleep 0.2; done
"""
# A curve needs two points, and steps that the agent reads at once make only one.
LAST_RANK_TRAINS = """
    [ $RANK = 1 ] && for step in 1 2 3 4; do
        echo "step $step/10 loss 0.$((9 - step)) | 900 tok/s"
        until [ -e go ]; do sleep 0.02; done
    done
    sleep 600
"""


def ask(site):
    wait_for((site.directory / "run/run.json").exists)
    return json.loads(site.run("ps", "--json", "run").out)


def start_training(site):
    job = site.start(*site.ranks(2), "--run-dir", "run", "sh", "-c", LAST_RANK_TRAINS)
    job.wait_for_output("step 1/10")
    wait_for(lambda: ask(site)["metrics"]["step"] == 1)
    site.write("go", "")
    wait_for(lambda: ask(site)["metrics"]["step"] == 4)
    return job


def test_ps_and_top_show_the_figures_of_a_live_run(site):
    job = start_training(site)
    metrics = ask(site)["metrics"]
    expected = {"step": 4, "total_steps": 10, "loss": 0.5, "rate": 900, "unit": "tokens/s"}
    assert expected.items() <= metrics.items()
    line = "step 4 of 10, loss 0.5, 900 tokens/s"
    assert f"Progress: {line}" in site.run("ps", "run").out
    screen = site.run("top", "run").out
    assert line in screen and "loss, over" in screen and screen.isascii()
    assert re.search(rf"\n0 +{site.host_of(0, 2)} .*\n1 +{site.host_of(1, 2)} ", screen)
    job.signal(signal.SIGTERM).wait(143)
    assert expected.items() <= ask(site)["metrics"].items()
    assert "loss, over" in site.run("top", "run").out


def test_unknown_figures_are_null(here):
    record = here.run("-n", 1, "echo", "max_steps: 5, best_loss: inf").record
    assert [record["metrics"][key] for key in ("step", "loss", "rate", "unit")] == [None] * 4


def test_the_last_figures_of_a_flood_are_read(here):
    program = "for step in range(200_000): print('step', step, 'loss 0.5')"
    job = here.run("-n", 1, "--show-ranks", "none", "python3", "-c", program)
    assert job.record["metrics"]["step"] == 199_999


def test_top_on_a_terminal_follows_the_run_and_leaves_the_terminal_as_it_was(here, terminal):
    job = start_training(here)
    top = here.start("top", "run", env={"LANG": "C.UTF-8"}, **terminal.streams)
    terminal.wait_for("2 ranks on 1 host")
    terminal.wait_for("█")
    terminal.type("q")
    top.wait(0)
    terminal.type("echoed")
    terminal.wait_for("echoed")
    top = here.start("top", "run", **terminal.streams)
    terminal.wait_for("#")
    job.signal(signal.SIGTERM).wait(143)
    top.wait(0)
    terminal.wait_for("stopped after")


def test_the_page_of_a_live_run_has_curves_and_events(here):
    program = f'{STEPS} [ $RANKRUN_ATTEMPT = 1 ] && sleep 600; echo "<b>bad</b>"; sleep 600'
    job = here.start(
        "-n", 1, "--name", "it", "--restarts", 1, "--fail-on", "bad", "sh", "-c", program
    )
    job.wait_for_output("step 4/10")
    # An attempt's event is written before the record that counts the attempt.
    wait_for(lambda: job.record["attempts"] == 2 and b"step 4/10" in job.log(0))
    page = here.directory / "run.html"

    def has_curves():
        here.run("report", "it", "-o", page, env={"XDG_STATE_HOME": job.directory})
        return "Rate, in tokens/s" in page.read_text()

    wait_for(has_curves)
    text = page.read_text()
    assert "<dd>running</dd>" in text and text.count('<path class="event"') == 4
    assert "bad&" in text and "<b>" not in text


def test_a_nan_loss_draws_one_warning_and_ends_nothing(site):
    program = 'echo step 1 loss 2; [ $RANK = 0 ] || printf "step %s loss nan\\n" 2 3 4'
    job = site.run(*site.ranks(2), "sh", "-c", program)
    message = f"the loss of rank 1 on {site.host_of(1, 2)} is NaN at step 2"
    assert job.err == f"rankrun: warning: {message}\n"
    assert [(each["rank"], each["message"]) for each in job.events if each["event"] == "nan"] == [
        (1, message)
    ]


def test_a_loss_that_has_recovered_is_no_warning_any_more(here):
    program = "printf 'step %s loss %s\\n' 1 nan 2 0.5; sleep 600"
    here.start("-n", 1, "--run-dir", "run", "sh", "-c", program).wait_for_output("is NaN at step 1")
    wait_for(lambda: ask(here)["metrics"]["loss"] == 0.5)
    assert ask(here)["health"]["warnings"] == []


LEAK = """
    import os, resource, time
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    kept = []
    while True:
        kept.append(b"x" * (200_000 * int(os.environ["RANK"])))
        print("step", len(kept), "loss 1")
        time.sleep(0.1)
"""


def test_a_leak_is_named_before_it_reaches_its_limit(here):
    job = here.start("-n", 2, "--run-dir", "run", here.write("leak.py", LEAK))
    job.wait_for_output("a minute; at that rate it will reach the limit of ulimit -v in about")
    (warning,) = ask(here)["health"]["warnings"]
    assert (warning["event"], warning["rank"]) == ("memory", 1)
    assert re.search(r"NOTE\n1 .* memory grows\n", here.run("top", "run").out)


def test_the_peak_of_a_short_run_is_recorded(site):
    program = "import os; b'x' * (80_000_000 * int(os.environ['RANK']))"
    peak = site.run(*site.ranks(2), "python3", "-c", program).record["peak_memory"]
    assert (peak["rank"], peak["host"]) == (1, site.host_of(1, 2))
    assert 80 <= peak["mb"] < 200


@pytest.mark.parametrize("rest", ["\\n'; sleep 600", "'", "\\r'; sleep 600"])
def test_fail_on_ends_the_attempt(site, rest):
    program = f"[ $RANK = 0 ] && exec sleep 600; printf 'ok\\nXid \\033[1m79\\033[0m!{rest}"
    patterns = ["--fail-on", "never", "--fail-on", r"^Xid \d+"]
    job = site.run(*site.ranks(2), *patterns, "sh", "-c", program, status=1)
    cause = job.record["cause"]
    assert (cause["kind"], cause["rank"]) == ("fail-on", 1)
    assert cause["message"].endswith(r"printed a line that matches --fail-on '^Xid \d+': Xid 79!")
    assert cause["message"] in job.err
    job.assert_nothing_left()


def test_fail_on_sees_a_bar_as_it_is_drawn(here):
    program = "printf '\\r1/9 [00:01<00:08, 1.00it/s, loss=nan]'; sleep 600"
    here.run("-n", 1, "--fail-on", "loss=nan", "sh", "-c", program, status=1)


def test_bad_patterns(here):
    assert "at character 6: missing closing" in here.refuse("--fail-on", "loss(", "true")
    assert "matches every line" in here.refuse("--fail-on", "nan|", "true")
    job = here.run("-n", 1, "--fail-on", "^(a+)+$", "echo", "a" * 60 + "b")
    assert "takes too long to match" in job.err


def test_the_time_that_a_hang_has_cost(here):
    program = f"{STEPS} [ $RANKRUN_ATTEMPT = 1 ] || sleep 600"
    job = here.run("-n", 1, "--restarts", 9, "--hang-timeout", 2, "sh", "-c", program)
    time = job.record["time"]
    assert time["lost_s"] >= 1 and time["running_s"] >= 0.6 and time["queued_s"] == 0
    assert re.search(r"rankrun: productive for [\d.]+% of \S+; 1 restart cost \S+\n$", job.err)


TRAINER = """
    import sys, torch, transformers
    config = transformers.GPT2Config(vocab_size=9, n_embd=8, n_layer=1, n_head=1)
    data = [dict.fromkeys(("input_ids", "labels"), torch.arange(8))] * 8
    arguments = transformers.TrainingArguments(
        "out", use_cpu=True, max_steps=60, logging_steps=int(sys.argv[1]),
        eval_strategy="steps", eval_steps=20, save_strategy="no", report_to=[],
    )
    class Pause(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            __import__("time").sleep(0.03)
    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(model, arguments, None, data, data, callbacks=[Pause()])
    trainer.train()
    print("expected", *[each["loss"] for each in trainer.state.log_history if "loss" in each])
"""


@pytest.mark.full
@pytest.mark.parametrize(("options", "logging_steps"), [([], 500), (["--no-python-hook"], 2)])
def test_hugging_faces_trainer(here, options, logging_steps):
    words = ["--venv", TOOLS / "frameworks", here.write("train.py", TRAINER), logging_steps]
    job = here.run("-n", 1, *options, *words, env={"HF_HUB_OFFLINE": 1})
    metrics = job.record["metrics"]
    assert (metrics["step"], metrics["total_steps"], metrics["unit"]) == (60, 60, "it/s")
    losses = job.out.rpartition("expected")[2].split()
    assert metrics["loss"] == (pytest.approx(float(losses[-1]), 1e-3) if losses else None)


LIGHTNING = """
    import time, lightning, torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))
        def training_step(self, batch):
            time.sleep(0.05)
            self.log("train_loss", 0.25, prog_bar=True)
            return self.weight.sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)
    bar = lightning.pytorch.callbacks.RichProgressBar()
    trainer = lightning.Trainer(max_steps=9000, callbacks=[bar], logger=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(range(10)))
"""


@pytest.mark.full
def test_lightning_whose_bar_prints_nothing(here):
    program = here.write("train.py", LIGHTNING)
    here.start("-n", 1, "--run-dir", "run", "--venv", TOOLS / "frameworks", program)
    wait_for(lambda: (ask(here)["metrics"]["step"] or 0) > 30)
    metrics = ask(here)["metrics"]
    assert (metrics["loss"], metrics["total_steps"], metrics["unit"]) == (0.25, 9000, "steps/s")
