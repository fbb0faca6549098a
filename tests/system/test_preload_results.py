"""--preload changes no result: each program here runs plainly too, and the outputs are compared."""

import gzip
import json
import re

import pytest
from harness import TOOLS

COUNTED = "open('imports', 'a').write(__name__ + '\\n')\n"
TWO = ["-n", 2, "--bind", "none"]
TORCH = ["--venv", TOOLS / "torch"]
SITE = "lib/site-packages"


def write(site, files):
    for name, text in files.items():
        is_counted = name.endswith(("heavy.py", "library.py"))
        site.write(name, (COUNTED if is_counted else "") + text + "\n")


def count_imports(site, module="heavy"):
    return (site.directory / "imports").read_text().split().count(module)


def run(site, *options):
    (site.directory / "imports").write_text("")
    return site.run(*TWO, *options, "train.py", env={"PYTHONPATH": SITE})


READS = "import os; value = os.getenv('MODE')"
DRAWS = "import random; value = random.random()"
SHOW = "\nimport heavy\nprint(heavy.value)"
BEFORE_THE_IMPORT = {
    "seed": (DRAWS, "import random; random.seed(0)" + SHOW),
    "seed in a helper": (DRAWS, "from helper import fix; fix()" + SHOW),
    "seed, then seed": (
        "import random; random.seed(1)",
        "import random; random.seed(0)\nimport heavy\nprint(random.random())",
    ),
    "variable": (READS, "import os; os.environ['MODE'] = 'a'" + SHOW),
    "setdefault": (READS, "from os import environ; environ.setdefault('MODE', 'a')" + SHOW),
    "update": (READS, "import os; os.environ.update(MODE='a')" + SHOW),
    "computed name": (READS, "import os; os.environ['mode'.upper()] = 'a'" + SHOW),
    "alias": (READS, "import os; env = os.environ; env['MODE'] = 'a'" + SHOW),
    "helper's function": (READS, "import helper; helper.configure()" + SHOW),
    "conditional helper": (READS, "if 1:\n    import setter" + SHOW),
    "loop over variables": (
        "import os; value = [v for k, v in os.environ.items() if k.startswith('HEAVY_')]",
        "import os; os.environ['HEAVY_A'] = 'a'" + SHOW,
    ),
    "both set it": (
        "import os; os.environ['MODE'] = 'module'",
        "import os; os.environ['MODE'] = 'a'\nimport heavy\nprint(os.environ['MODE'])",
    ),
    "stream": (
        "import sys; value = sys.stderr",
        "import sys; sys.stderr = sys.stdout\nimport heavy\nprint(heavy.value is sys.stdout)",
    ),
    "logger": (
        "import logging; log = logging.getLogger('h'); log.setLevel(20)",
        "import logging; logging.getLogger('h').setLevel(40)\nimport heavy\nprint(heavy.log.level)",
    ),
    "in main": (
        READS,
        "import os\ndef main():\n    os.environ['MODE'] = 'a'\n    import heavy\n"
        "    print(heavy.value)\nif __name__ == '__main__':\n    main()",
    ),
}
BEFORE_AN_OWN_IMPORT = {
    "attribute": ("import helper; value = helper.size", "import helper; helper.size = 2" + SHOW),
    "directory": ("import os; value = os.getcwd()", "import os; os.chdir('other')" + SHOW),
    "path": ("value = 1", "import sys; sys.path.insert(0, 'other')" + SHOW),
    "file": (
        "import glob; value = glob.glob('made*')",
        "import os\nopen('made', 'w').close()" + SHOW,
    ),
    "subclass": (
        "import helper; value = len(helper.Base.__subclasses__())",
        "import helper\nclass Mine(helper.Base): pass" + SHOW,
    ),
    "handler": (
        "import signal; signal.signal(15, signal.SIG_IGN)",
        "import signal; signal.signal(15, print)\nimport heavy\nprint(signal.getsignal(15))",
    ),
    "putenv": (
        "import ctypes; value = bool(ctypes.CDLL(None).getenv(b'MODE'))",
        "import os; os.putenv('MODE', 'a')" + SHOW,
    ),
}
HELPERS = {
    "helper.py": "import os, random\nsize = 1\nclass Base: pass\ndef fix(): random.seed(0)\n"
    "def configure(): os.environ['MODE'] = 'a'",
    "setter.py": "import os; os.environ['MODE'] = 'a'",
    "other/heavy.py": "value = 2",
}


@pytest.mark.parametrize(
    ("case", "place"),
    [(case, place) for case in BEFORE_THE_IMPORT for place in (".", SITE)]
    + [(case, ".") for case in BEFORE_AN_OWN_IMPORT],
)
def test_what_the_script_does_before_an_import_holds(here, case, place):
    module, script = (BEFORE_THE_IMPORT | BEFORE_AN_OWN_IMPORT)[case]
    write(here, HELPERS | {f"{place}/heavy.py": module, "train.py": script})
    named, auto = (run(here, "--preload", names) for names in ("heavy", "auto"))
    assert named.lines == auto.lines == run(here).lines
    for job in named, auto:
        (warning,) = (line for line in job.err.splitlines() if "--preload" in line)
        assert ".py:" in warning
        assert "heavy" in warning


@pytest.mark.parametrize(
    "script",
    [
        "import setter" + SHOW,
        "import os; os.environ['UNRELATED'] = 'a'" + SHOW,
        "import os; os.environ['GIVEN'] = 'a'" + SHOW,
        "import random, time; began = time.time(); random.seed(0); print('up')" + SHOW,
        "import heavy, os; os.environ['MODE'] = 'a'; print(heavy.value)",
        "try:\n    import absent\nexcept ImportError:\n    pass" + SHOW,
        "import sys\ndef main():\n    import heavy\n    print(heavy.value)\nsys.exit(main())",
    ],
)
def test_what_cannot_matter_does_not_stop_the_sharing(here, script):
    write(here, HELPERS | {"heavy.py": READS + ", os.getenv('GIVEN')", "train.py": script})
    job = run(here, "-e", "GIVEN=a", "--preload", "auto")
    assert (count_imports(here), "--preload" in job.err) == (1, False)
    assert job.lines == run(here, "-e", "GIVEN=a").lines


KEPT = {
    "directory": "import tempfile; value = tempfile.mkdtemp(dir='.')",
    "directory object": "import tempfile; kept = tempfile.TemporaryDirectory(); value = kept.name",
    "uuid": "from uuid import uuid4; value = uuid4()",
    "token": "import secrets; value = secrets.token_hex()",
    "process id": "import os; value = f'/tmp/cache-{os.getpid()}'",
    "draw": DRAWS,
    "draw, then seed": DRAWS + "; random.seed(1)",
    "own generator's draw": "import random; value = random.Random().random()",
    "NumPy's generator": "import numpy; value = numpy.random.default_rng().random()",
    "NumPy's draw": "import numpy; value = numpy.random.rand()",
}
KEPT_BY_OWN = {
    "time": "import time; value = time.time_ns()",
    "date": "import datetime\ndef stamp(): return datetime.datetime.now()\nvalue = stamp()",
    "seed from the id": "import os, random; random.seed(os.getpid()); value = random.random()",
    "command": "import subprocess; value = subprocess.getoutput('echo $RANK')",
    "device": "value = open('/dev/urandom', 'rb').read(8)",
}


@pytest.mark.parametrize(
    ("case", "place"),
    [(case, place) for case in KEPT for place in (".", SITE)]
    + [(case, ".") for case in KEPT_BY_OWN],
)
def test_what_an_import_makes_for_its_process_is_not_shared(here, case, place):
    write(here, {f"{place}/heavy.py": (KEPT | KEPT_BY_OWN)[case], "train.py": SHOW})
    job = run(here, *TORCH, "--preload", "heavy")
    assert len({line[4:] for line in job.lines}) == 2
    assert re.search("--preload .*: heavy", job.err)
    assert len(list(here.directory.glob("tmp*"))) == 2 * (case == "directory")


@pytest.mark.parametrize(
    ("place", "arguments"),
    [
        (".", ""),
        (SITE, ", 'file://' + os.path.abspath('store'), rank=int(os.getenv('RANK')), world_size=2"),
    ],
)
def test_an_import_that_joins_the_process_group_is_left_to_the_ranks(here, place, arguments):
    module = f"import os, torch.distributed as d\nd.init_process_group('gloo'{arguments})"
    write(here, {f"{place}/heavy.py": f"{module}\nvalue = d.get_rank()", "train.py": SHOW})
    job = run(here, *TORCH, "--preload", "auto")
    assert job.lines == ["[0] 0", "[1] 1"]
    assert re.search("--preload .*: heavy.*:3 joins the process group", job.err)


def test_a_module_of_the_users_that_waits_for_its_peers_is_left_to_the_ranks(here):
    module = """import os, time
open('rank-' + os.environ['RANK'], 'a').close()
while not (os.path.exists('rank-0') and os.path.exists('rank-1')): time.sleep(0.01)
value = 'met'"""
    write(here, {"heavy.py": module, "train.py": SHOW})
    assert run(here, "--preload", "auto").lines == ["[0] met", "[1] met"]


@pytest.mark.full
@pytest.mark.parametrize("before", ["", "import numpy; numpy.random.seed(0)\n"])
def test_jax_is_shared_although_it_draws_unless_the_script_has_seeded(here, before):
    write(here, {"train.py": f"{before}import jax, numpy\nprint(numpy.random.rand())"})
    options = ["--venv", TOOLS / "frameworks", "-e", "JAX_PLATFORMS=cpu"]
    job = run(here, *options, "--preload", "auto")
    if before:
        assert job.lines == run(here, *options).lines
    else:
        assert "--preload" not in job.err and len({line[4:] for line in job.lines}) == 2


def test_the_line_of_torch_distributed_launch_can_be_preloaded(here):
    write(here, {"heavy.py": "", "train.py": "import sys, heavy; print(*sys.argv[1:])"})
    line = "python3 -m torch.distributed.launch --nproc_per_node 2 train.py a"
    job = here.run("--preload", "auto", *line.split())
    lines = [line.replace("_", "-") for line in job.lines]  # PyTorch 1 has the underscore
    assert (lines, count_imports(here)) == (["--local-rank=0 a", "--local-rank=1 a"], 1)


@pytest.mark.parametrize("names", ["auto", "heavy"])
def test_each_rank_has_its_own_log_if_loguru_names_it_after_the_time(here, names):
    module = (
        "from loguru import logger\nlogger.add('{time}.log', compression='gz', format='{message}')"
    )
    script = "import heavy, os; heavy.logger.info(os.environ['RANK'])"
    write(here, {"heavy.py": module, "train.py": script})
    run(here, "--venv", TOOLS / "frameworks", "--preload", names)
    logs = [gzip.decompress(path.read_bytes()) for path in here.directory.glob("*.log.gz")]
    assert sorted(logs) == [b"0\n", b"1\n"]


def test_a_modules_own_generator_is_shared_and_seeded_anew(here):
    module = "import random; free, fixed = random.Random(), random.Random(1)"
    script = "from heavy import *; print(free.random(), fixed.random())"
    write(here, {"heavy.py": module, "train.py": script})
    first, second = (line.split()[1:] for line in run(here, "--preload", "auto").lines)
    assert (first[0] != second[0], first[1] == second[1], count_imports(here)) == (True, True, 1)


@pytest.mark.parametrize(
    ("module", "imports"),
    [
        ("value = {k: v for k, v in os.environ.items() if k.startswith('HEAVY_') and v}", 1),
        ("value = len(dict(os.environ)) > 0 and 'RANK' in os.environ", 1),
        ("import subprocess; value = subprocess.call('true', env={**os.environ})", 1),
        ("value = [int(v) + 1 for k, v in os.environ.items() if k == 'RANK']", 2),
        ("value = [v == '0' for k, v in os.environ.items() if k == 'RANK']", 2),
        ("value = ','.join(v for k, v in os.environ.items() if k == 'RANK')", 2),
        ("value = {k: v for k, v in os.environ.items() if k == 'RANK'}", 2),
    ],
)
def test_a_module_that_looks_past_the_rank_is_told_from_one_that_keeps_it(here, module, imports):
    script = "import heavy, pickle; print(pickle.dumps(heavy.value))"
    write(here, {f"{SITE}/heavy.py": f"import os; {module}", "train.py": script})
    job = run(here, "--preload", "auto")
    assert count_imports(here) == imports
    assert job.lines == run(here).lines


@pytest.mark.parametrize("kept", ["os.environ['RANK']", "os.getpid() > 0", "sys.argv[1:]"])
def test_a_module_that_stays_with_the_ranks_still_has_its_packages_shared(here, kept):
    files = {f"{SITE}/library.py": "", "heavy.py": f"import os, sys, library\nvalue = {kept}"}
    write(here, files | {"train.py": SHOW})
    job = run(here, "--preload", "auto")
    assert count_imports(here, "library") == (1 if "argv" in kept else 2)  # one parent went too far
    assert ("leaves some imports to each rank: heavy.py:3" in job.err) == ("argv" not in kept)
    assert job.lines == run(here).lines


@pytest.mark.parametrize("names", ["auto", "heavy"])
def test_an_import_that_is_given_up_leaves_no_directory(here, names):
    write(here, {"heavy.py": "import os, uuid; os.makedirs('out/a'); value = uuid.uuid4()"})
    here.write("train.py", SHOW)
    assert "start plainly: heavy.py:2" in here.run("--preload", names, "train.py").err


@pytest.mark.parametrize("copy", ["dict(os.environ)", "{k: v for k, v in os.environ.items()}"])
def test_a_copy_of_the_variables_may_be_read_by_compiled_code(here, copy):
    module = f"import ctypes, os\nvalue = ctypes.create_unicode_buffer({copy}['RANK'], 9).value"
    write(here, {"heavy.py": module, "train.py": SHOW})
    assert run(here, "--preload", "auto").lines == ["[0] 0", "[1] 1"]


def test_a_module_that_is_edited_during_the_imports_is_imported_again(here):
    library = "import os\nif os.path.exists('edited'): os.rename('edited', 'heavy.py')"
    files = {
        "heavy.py": "value = 'old'",
        "edited": "value = 'newer'",
        f"{SITE}/library.py": library,
    }
    write(here, files | {"train.py": "import heavy, library; print(heavy.value)"})
    assert run(here, "--preload", "auto").lines == ["[0] newer", "[1] newer"]


def test_a_file_that_is_made_with_named_flags_is_left_to_the_ranks(here):
    module = "import os; os.close(os.open('made', flags=os.O_CREAT | os.O_WRONLY)); value = 1"
    write(here, {"heavy.py": module, "train.py": SHOW})
    assert "heavy.py:2 changes a file" in run(here, "--preload", "auto").err


def test_a_module_that_a_package_writes_and_removes_leaves_the_parent_current(here):
    module = (
        "import sys, tempfile\nwith tempfile.TemporaryDirectory() as made:\n"
        "    with open(made + '/generated.py', 'w'): sys.path.append(made)\n"
        "    import generated\nvalue = 1"
    )
    write(here, {f"{SITE}/heavy.py": module, "train.py": SHOW})
    assert (run(here, "--preload", "auto").lines, count_imports(here)) == (["[0] 1", "[1] 1"], 1)


def test_a_module_that_reads_the_arguments_gets_its_ranks(here):
    write(here, {"heavy.py": "import sys; value = sys.argv[1]", "train.py": SHOW})
    here.write("job.yaml", "preload: heavy\ncommand: train.py a${rank}")
    assert here.run("-f", "job.yaml", *TWO).lines == ["[0] a0", "[1] a1"]


def test_named_modules_are_all_that_runs_of_the_users_code(here):
    write(here, {f"{SITE}/heavy.py": "", "library.py": "", "train.py": "import library, heavy"})
    run(here, "--preload", "heavy")
    assert (count_imports(here), count_imports(here, "library")) == (1, 2)


@pytest.mark.parametrize(
    ("module", "change"),
    [
        ("import os; value = os.path.exists('saved')", "open('saved', 'w')"),
        ("import glob; value = bool(glob.glob('lib/*.pt'))", "open('lib/1.pt', 'w')"),
        ("value = open('lib/x', encoding='ascii').read() == 'y'", "open('lib/x', 'w').write('y')"),
        ("value = False", "open('heavy.py', 'w').write('value = True')"),
    ],
)
def test_a_restart_sees_the_files_as_they_are_then(here, module, change):
    write(
        here,
        {"heavy.py": module, "lib/x": "", "train.py": f"{SHOW}\n{change}\nexit(not heavy.value)"},
    )
    assert here.run("--preload", "auto", "--restarts", 1, "train.py").out == "False\nTrue\n"


@pytest.mark.parametrize(
    "script", ["import library; library.apply()", "import sys; sys.path.insert(0, 'other')"]
)
def test_a_change_that_the_source_does_not_show_starts_the_rank_anew(here, script):
    library = "import os\ndef apply(): os.environ['MODE'] = 'a'"
    files = {f"{SITE}/library.py": library, f"{SITE}/heavy.py": READS}
    write(
        here,
        HELPERS | files | {"train.py": script + SHOW + "\nimport os; print(os.getenv('RANK'))"},
    )
    job = run(here, "--preload", "auto")
    assert job.err.count("this rank starts anew, plainly") == 2
    assert job.lines == run(here).lines


def test_a_worker_that_makes_the_first_import_does_not_run_the_program_again(here):
    script = (
        "import library, os\nlibrary.apply()\nprint('main')\nif not os.fork():\n    import heavy"
    )
    files = {f"{SITE}/library.py": "import os\ndef apply(): os.environ['MODE'] = 'a'"}
    write(here, files | {f"{SITE}/heavy.py": READS, "train.py": script + "\nelse:\n    os.wait()"})
    assert run(here, "--preload", "heavy").lines == ["[0] main", "[1] main"]


def test_directories_without_init_hold_modules_of_the_users_too(here):
    script = "import os; os.chdir('src')\nfrom src.parts import heavy\nprint(heavy.value)"
    write(here, {"src/parts/heavy.py": "value = __import__('os').getcwd()", "train.py": script})
    assert run(here, "--preload", "auto").lines == [f"[{n}] {here.directory}/src" for n in (0, 1)]


def test_a_known_package_that_has_changed_starts_the_rank_plainly(here):
    """A file of that name stands in for a later release of torchmetrics."""
    script = "import torchmetrics.utilities.prints\nprint('ran')"
    write(here, {f"{SITE}/torchmetrics/utilities/prints.py": "", "train.py": script})
    job = run(here, "--preload", "auto")
    assert (job.out.count("ran"), job.err.count("this rank starts plainly")) == (2, 2)


def test_threads_that_the_script_sets_before_pytorch_hold(here):
    script = "import os; os.environ['OMP_NUM_THREADS'] = '1'\nimport torch"
    write(here, {"train.py": script + "\nprint(torch.get_num_threads())"})
    job = run(here, *TORCH, "--threads", 2, "--preload", "torch")
    assert job.lines == ["[0] 1", "[1] 1"]
    assert "train.py:1 sets OMP_NUM_THREADS" in job.err


@pytest.mark.parametrize(
    "environment", ["frameworks", pytest.param("usual-stack", marks=pytest.mark.full)]
)
def test_the_usual_packages_share_one_parent(here, environment):
    """The last import is the only one of the user's, so its count is that of the parents."""
    script = """import json, os, sys
import torch, tqdm, accelerate, lightning, torchmetrics
from transformers import Trainer
MORE
import heavy
seen = [lightning.pytorch.utilities.rank_zero_only.rank]
seen += [torchmetrics.utilities.prints.rank_zero_only.rank, 'torch._dynamo' in sys.modules]
if 'wandb' in sys.modules:
    media = wandb.sdk.data_types._private.MEDIA_TMP.name
    assert os.path.isdir(media) and wandb.Settings().x_stats_pid == os.getpid()
    seen.append(media)
print(json.dumps(seen))"""
    more = "import datasets, deepspeed, wandb" if environment == "usual-stack" else ""
    write(here, {"heavy.py": "", "train.py": script.replace("MORE", more)})
    temporary = here.directory / "tmp"
    temporary.mkdir()
    job = run(here, "--venv", TOOLS / environment, "-e", f"TMPDIR={temporary}", "--preload", "auto")
    first, second = (json.loads(job.log(rank).splitlines()[-1]) for rank in (0, 1))
    assert (first[:3], second[:3]) == ([0, 0, True], [1, 1, True])
    assert not more or first[3] != second[3]
    assert "--preload" not in job.err
    assert count_imports(here) == 1
    assert not list(temporary.glob("tmp*"))
