"""Job files and site profiles."""

import json

import jsonschema
import pytest
import yaml
from harness import REPO, wait_for
from harness.topology import nvidia_server

SHOW = "import os, sys; print(sys.argv[1:], os.environ.get('A'), os.environ.get('B'))"
JOB = """
    description: Shows its words.
    command: show.py --batch ${batch * world_size} --dtype ${dtype} --data ${data}
    params:
      batch: 32
      dtype: {default: fp32, choices: [fp32, fp16], help: The precision}
      data: {required: true}
    ranks: 2
    env: {A: job, B: "${rank}/${env.WHO}"}
    log: logs/${nodes}n/${dtype}-${run_id}.log
    when:
      - if: {dtype: fp16}
        args: [--amp]
        params: {batch: 64}
"""


@pytest.fixture
def job_file(site):
    site.write("show.py", SHOW)
    return site.write("job.yaml", JOB)


def run_file(site, text, *options, **more):
    return site.run("-f", site.write("job.yaml", text).name, *options, **more)


def test_values_come_from_the_plan_and_the_command_line_stays_as_typed(site, job_file):
    options = [*site.ranks(2), "-f", job_file, "--set", "data=a ${b}", "--set", "dtype=fp16"]
    job = site.run(*options, "--", "${rank}", env={"WHO": "ada"})
    words = ["--batch", "128", "--dtype", "fp16", "--data", "a ${b}", "--amp", "${rank}"]
    assert job.lines == [f"[{rank}] {words} job {rank}/ada" for rank in (0, 1)]
    log = site.directory / f"logs/{2 if site.lab else 1}n/fp16-{job.record['run_id']}.log"
    assert job.lines[1] in log.read_text()


def test_flags_beat_the_job_which_beats_the_site_but_for_parameters(here):
    here.write(
        ".config/rankrun/sites/lab.yaml",
        """
        params: {p: site, unused: "${env.NONE}"}
        ranks-per-socket: 3
        threads: 3
        env: {A: site, B: site, C: site, D: site}
        setup: export S=site
        hosts: elsewhere
        """,
    )
    text = """
        command: sh -c 'echo ${p} ${q} $A $B $C $D $S $RANKRUN_THREADS'
        params: {p: job, q: job}
        env: {B: job, C: job}
        setup: [export S=$S+job]
        ranks-per-node: 1
        site: lab
        hosts:
    """
    job = run_file(
        here, text, "-e", "C=flag", "--unset", "D", "--set", "q=flag", "--set", "threads=2"
    )
    assert job.out == "site flag site job flag site+job 2\n"


def test_the_plan_shows_each_values_file_and_line(here):
    here.write("show.py", SHOW)
    here.write("here.yaml", "grace: 5s\nenv: {HF_TOKEN: hush, HOME2: '${env.WHO}'}")
    options = [
        "plan",
        "-f",
        here.write("job.yaml", JOB).name,
        "--site",
        "here.yaml",
        "--set",
        "data=/d",
        "-n",
        1,
    ]
    text = here.run(*options, env={"WHO": "ada"}).out
    rows = [" ".join(line.split()) for line in text.splitlines()]
    for row in (
        "job.yaml:4 batch: 32",
        "here.yaml:1 grace: 5s",
        "command line ranks: 1",
        "command line data: /d",
    ):
        assert row in rows
    plan = here.run(*options, "--json", env={"WHO": "ada"}).out
    assert {"name": "env", "value": "A=job", "file": "job.yaml", "line": 8} in json.loads(plan)[
        "settings"
    ]
    assert "hush" not in text + plan


def test_help_lists_the_parameters(here):
    text = " ".join(run_file(here, JOB, "--help").out.split())
    assert "Shows its words. Parameters: batch=VALUE Default: 32; 64 if dtype is fp16." in text
    assert "dtype=fp32|fp16 The precision. Default: fp32. data=VALUE Required." in text


def test_values_keep_their_spelling_whatever_the_encoding(here):
    text = """params: {v: 3.10}\nenv: {A: no, B: 010}
args: [1e-5, ~, null, 0x1F, "", "${v}", "$${v}", $v]
command: [show.py]\n"""
    here.write("show.py", SHOW)
    expected = "['1e-5', '~', 'null', '0x1F', '', '3.10', '${v}', '$v'] no 010\n"
    for data in (
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        (here.directory / "job.yaml").write_bytes(data)
        assert here.run("-f", "job.yaml").out == expected


def test_splitting_comes_before_expansion_and_arithmetic_is_whole(here):
    text = """
        params: {two: a b, n: 010, m: "${n + 1}"}
        command: |
          printf '<%s>' ${two} "c ${ two }" d\\ e \\
            ${(n + 2) * -3 / 5} ${m % 4} ${max(1, min(n, 7))} ${env.NONE:-x} ${grace} ${mpi}
    """
    assert run_file(here, text).out == "<a b><c a b><d e><-7><3><7><x><30s><false>"


def test_the_devices_are_as_the_rank_sees_them(here):
    xml = nvidia_server().save(here.directory / "machine.xml")
    here.write("job.yaml", "command: x ${devices}\nwhen: [{if: {accelerator: gpu}, args: y}]")

    def words(*options):
        job = here.run(
            "plan", "--json", "--topology", xml, "-f", "job.yaml", "--devices", "3,1", *options
        )
        return json.loads(job.out)["ranks"][1][
            "argv"
        ], "tests accelerator, which is auto" in job.err

    assert words("--accelerator", "cuda") == (["x", "0,1", "y"], False)
    assert words("--isolate-devices") == (["x", "0"], True)


@pytest.mark.parametrize(
    "value",
    ["a; touch ran", "$(touch ran)", "'; touch ran; '", '"; touch ran; "', "`touch ran`\n#"],
)
def test_a_parameter_is_never_run_by_a_shell(here, value):
    text = """
        params: {p: x}
        setup: export A=${p} B="<${p}>" C='<${p}>'
        command: [sh, -c, 'printf "%s|" "$A" "$B" "$C" ${p} "${p}"']
    """
    job = run_file(here, text, "--set", f"p={value}")
    assert job.out == f"{value}|<{value}>|<{value}>|{value}|{value}|"
    for whole in (value, "true"):
        run_file(here, "params: {p: x}\nsetup: ${p}", "--set", f"p={whole}", "true", status=125)
    assert not (here.directory / "ran").exists()


@pytest.mark.parametrize("shell", ["bash -c -e", "bash -c --", "bash -o pipefail -ec", "env sh -c"])
def test_a_shells_script_is_known_among_its_options(here, shell):
    text = f"params: {{p: 'x; echo ran'}}\ncommand: {shell} 'echo ${{p}}'"
    assert run_file(here, text).out == "x; echo ran\n"


def test_a_value_is_one_word_after_a_comment_and_within_a_substitution(here):
    text = """
        params: {d: /my data/set, none: }
        command:
          - sh
          - -c
          - |
            # the site's data
            printf "<%s>" ${d} "$(dirname "${d}")" ${none} "`echo ${d}`"
    """
    assert run_file(here, text).out == "</my data/set></my data><></my data/set>"


def test_an_empty_file_or_a_pasted_space_is_refused(here):
    assert "is empty; restore it" in here.refuse("-f", here.write("a.yaml", ""), "true")
    pasted = here.write("a.yaml", "nodes: 1\nranks:\xa02\nbind: none\n")
    assert "holds a no-break space" in here.refuse("-f", pasted, "true")


def test_files_at_the_limits(here):
    arguments = here.write("a.yaml", "command: echo\nargs:\n" + "- a\n" * 99_000)
    assert here.run("-f", arguments).out.count("a") == 99_000
    variables = here.write("a.yaml", "env:\n" + "".join(f"- V{i}=\n" for i in range(90_000)))
    assert "over 10000 variables" in here.refuse("-f", variables, "true")
    large = here.write("a.yaml", "#" * (2**20 + 1))
    assert "over the limit of 1 MiB" in here.refuse("-f", large, "true")


def test_the_shells_directory_is_no_secret(here):
    assert run_file(here, "command: echo ${env.PWD}", env={"PWD": "/a"}).out == "/a\n"


def test_a_scripts_own_options_are_no_shells(here):
    here.write("run.sh", 'printf "<%s>" "$@"')
    text = "params: {p: a b}\ncommand: bash run.sh -c ${p} -cfg ${p}"
    assert run_file(here, text).out == "<-c><a b><-cfg><a b>"


def test_a_secret_parameter_is_masked_wherever_it_went(here):
    text = """
        params: {url: "x/${hf_token}", hf_token: {required: true}}
        setup: true login ${hf_token}
        env: {A: "${hf_token}", B: "${hf_token}${rank}"}
        command: true ${url}
    """
    options = ["-f", here.write("job.yaml", text), "--set", "hf_token=hushhush"]
    shown = here.run("plan", *options).out + here.run(*options).stored("run.json").decode()
    assert "true login ***" in shown
    assert "hushhush" not in shown


def test_conditions_know_truths_and_sites_and_say_what_they_cannot(here):
    text = """
        params: {amp: false, batch: 1}
        command: echo
        args: old
        when:
          - {if: {amp: true}, args: }
          - {if: {site: lab}, args: lab}
          - {if: {nodes: 1}, args: one}
    """
    here.write("lab.yaml", "params: {bacth: 2}")
    job = run_file(here, text, "--set", "amp=Yes", "--site", "./lab.yaml")
    assert job.out == "lab\n"
    assert "job.yaml:7 tests nodes, which is not set" in job.err
    assert "lab.yaml:1: nothing uses the parameter bacth; did you mean batch?" in job.err
    assert run_file(here, text, "--set", "args=").out == "\n"


BOMB = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
GROWTH = "".join(f"  p{n + 1}: ${{p{n}}}${{p{n}}}\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rank: 2", "2:1: unknown key 'rank'; did you mean ranks?"),
        ("ranks_per_node: 2", "did you mean ranks-per-node?"),
        ("ranks: 1\nranks: 2", "3:1: the key 'ranks' is on line 2 already"),
        ("ranks: [1]", "2:8: ranks takes one value, and this is a list"),
        ("ranks: two", "2:8: ranks 'two': expected a whole number"),
        ("mpi: maybe", "2:6: mpi 'maybe': expected true or false"),
        ("env: {A: [1]}", "2:10: A takes one value"),
        (
            "params: {batch: 1}\nargs: ${bacth}",
            "3:7: in ${bacth}: there is no parameter or option 'bacth'; did you mean batch?",
        ),
        ("params: {batch: 1}\nwhen: [{if: {batch: 2}, args: '${bacth}'}]", "did you mean batch?"),
        (
            "params: {batch: 1}\nwhen: [{if: {batch: 2}, params: {bacth: 1}}]",
            "3:34: there is no parameter 'bacth'",
        ),
        ("params: {t: {default: c, choices: [a, b]}}", "2:23: t cannot be 'c'; choose from a, b"),
        ("params: {t: {default: a, choices: [a]}}\nwhen: [{if: {t: b}}]", "3:14: t is never 'b'"),
        ("params: {data: {required: true}}", "2:10: data is required; give --set data=VALUE"),
        ("params: {nodes: 2}", "2:10: nodes is an option"),
        (
            "params: {a: '${b}', b: '${a}'}\nargs: ${a}",
            "2:24: in ${a}: there is a cycle, a -> b -> a",
        ),
        ("params: {a: 1}\nwhen: [{if: {a: 1}, params: {a: 2}}]", "3:13: there is a cycle"),
        ("args: ${1 / 0}", "2:7: in ${1 / 0}: division by zero"),
        ("ranks: 2\nargs: ${1 / (rank - 1)}", "3:7: in ${1 / (rank - 1)}: division by zero"),
        (
            "args: ${9223372036854775807 + 1}",
            "2:7: in ${9223372036854775807 + 1}: the result overflows",
        ),
        ("params: {lr: 0.1}\nargs: ${lr * 2}", "lr is '0.1', which is no whole number"),
        ("args: ${1 +}", "expected a name or a number at the end"),
        ("args: ${rank", "has no closing }"),
        ("chdir: ${world_size}", "2:8: in ${world_size}: world_size is not known before the plan"),
        ("log: ${rank}.log", "rank differs from rank to rank"),
        ("args: ${env.NONE}", "the variable NONE is not set"),
        ("args: ${env.HF_TOKEN}", "looks like a secret"),
        ("args: a > b", "2:7: no shell reads the command"),
        ("args: a >b", "no shell reads the command"),
        ("args: >\n  a\n  b ${typo}", "4:5: in ${typo}"),
        ("args: ${ranks-per-node}", "with _ for -"),
        ("params: {a: {chioces: [1]}}", "unknown key 'chioces'"),
        ("args: >\n  --x 1\n  # --y 2", "move the comment out of the value"),
        ("args: --data=$HOME/d", "write ${env.NAME}"),
        ("args: --data ~/d", "write ${env.HOME}"),
        ("params: {p: 'a[$(touch ran)]'}\nsetup: export A=$((${p} + 1))", "a shell might run"),
        ("roles: {a: {command: 'true'}}", "1:10: only roles run"),
        ("args: [${rank}]", "put quotes around a value that holds ${...}"),
        (
            "env:\n\tA: 1",
            "3:1: this is not YAML (found character that cannot start any token);"
            " this line is indented with a tab",
        ),
        ("---\nranks: 2", "a second YAML document"),
        ("args: &a [*a]", "which is a cycle"),
        (f"a0: &a0 [x]\n{BOMB}", "with its aliases written out"),
        (f"args: ${{p40}}\nparams:\n  p0: x\n{GROWTH}", "refer to each other too often"),
        ("args: " + "[" * 5000, "nested over 32 levels"),
        ("roles: {a: {grace: 1}}", "2:13: grace holds for the whole job"),
        ("roles: {a: {after: b}, b: {after: a}}", "2: there is a cycle"),
        ("roles: {a: {after: c}}", "--after is from job.yaml:2"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_refused_with_its_place(here, text, words):
    here.write("job.yaml", f"command: echo\n{text}\n")
    said = here.refuse("-f", "job.yaml")
    assert words in said
    assert "job.yaml:" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            "--set bacth=1",
            "--set bacth: there is no parameter or option 'bacth'; did you mean batch?",
        ),
        ("--set dtype=fp8", "job.yaml:5:3: dtype cannot be 'fp8' (from --set)"),
        ("--set ranks=x", "--set ranks 'x': expected a whole number"),
        ("--set batch", "expected NAME=VALUE"),
        ("--set data=", "data is required"),
        ("batch=3", "put arguments for it after --"),
        ("--site nowhere", "there is no site 'nowhere', only frontier, hemera"),
        ("-f absent.yaml", "cannot read the job file absent.yaml"),
    ],
)
def test_a_bad_command_line(here, options, words):
    here.write("job.yaml", JOB)
    assert words in here.refuse(
        "-f", "job.yaml", "--set", "data=d", *options.split(), env={"WHO": "x"}
    )


def test_a_submitted_job_keeps_its_files_as_they_were(remote):
    remote.write("lab.yaml", "params: {word: first}\nslurm-arg: --hold")
    remote.write("job.yaml", "params: {word: }\ncommand: echo ${word}\nrun-dir: runs/${run_id}")
    answer = json.loads(remote.run("submit", "--json", "-f", "job.yaml", "--site", "lab.yaml").out)
    for name in ("lab.yaml", "job.yaml"):
        (remote.directory / name).unlink()
    remote.lab.sh("head", f"scontrol release {answer['job_id']}")
    wait_for(lambda: not remote.lab.queue())
    assert (remote.directory / "runs" / answer["run_id"] / "rank-0.log").read_text() == "first\n"


def test_the_published_schema_is_current_and_fits_the_examples(here):
    text = here.run("schema").out
    assert text == (REPO / "docs/job.schema.json").read_text(), (
        "run: rankrun schema >docs/job.schema.json"
    )
    schema = json.loads(text)
    files = [*REPO.glob("examples/*/job.yaml"), *REPO.glob("sites/*.yaml")]
    assert files
    for path in files:
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    for wrong in (
        {"rank": 2},
        {"ranks": "two"},
        {"engine": "pbs"},
        {"roles": {"a": {"env": {"A": {}}}}},
    ):
        assert not jsonschema.Draft7Validator(schema).is_valid(wrong)


def test_a_parameter_hides_the_option_of_its_name(here):
    here.write("show.py", SHOW)
    text = """
        command: show.py ${overwrite} ${log_limit} ${ranks}
        params: {overwrite: never, log_limit: 5, ranks: 2}
        ranks: ${ranks}
        when: [{if: {overwrite: always}, args: [--force]}]
    """
    job = run_file(here, text, "--set", "overwrite=always", "--set", "ranks=1", "--log-limit", "1G")
    assert job.lines == ["['always', '5', '1', '--force'] None None"]
    job = run_file(here, text, "--overwrite")
    assert job.lines == [f"[{rank}] ['never', '5', '2'] None None" for rank in (0, 1)]


def test_an_option_that_is_put_under_params_by_mistake_is_named(here):
    path = here.write("job.yaml", "command: 'true'\nparams: {ranks: 4}")
    assert "job.yaml:2:10: nothing uses the parameter ranks" in here.refuse("-f", path.name)
    job = run_file(here, "command: 'true'\nparams: {restarts: 4}")
    assert "nothing uses the parameter restarts, and it does not set the option" in job.err
