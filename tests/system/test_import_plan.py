"""The reading of a program's source for --preload, without a job."""

import importlib.util

import pytest
from harness import REPO

spec = importlib.util.spec_from_file_location(
    "import_plan", REPO / "src/agent/python/rankrun_import_plan.py"
)
import_plan = importlib.util.module_from_spec(spec)
spec.loader.exec_module(import_plan)


def plan(script, package="", **modules):
    sources = {name: import_plan.Source("", f"{name}.py", text) for name, text in modules.items()}
    program = import_plan.Source(package, "train.py", script)
    return list(import_plan.Planner(sources.get, lambda _: False).plan(program, program.body))


@pytest.mark.parametrize(
    ("script", "modules"),
    [
        ("import a, b.c\nfrom d import e", ["a", "b.c", "d"]),
        ("from . import a\nfrom ..b import c", ["p.q", "p.b"]),
        ("if x:\n  import a\ndef unused():\n  import b", []),
        ("try:\n  import a\nexcept ImportError:\n  import b", ["a"]),
        ("def main():\n  import a\n  main()\nif __name__ == '__main__':\n  exit(main())", ["a"]),
        ("import own, b", ["a", "b"]),
    ],
)
def test_the_steps_are_the_imports_that_always_run(script, modules):
    own = "import a, own\nif __name__ == '__main__':\n  import c"
    assert [step.module for step in plan(script, "p.q", own=own)] == modules


@pytest.mark.parametrize(
    ("statement", "changes"),
    [
        ("x = 1; y = [x]\ndef f(): os.environ['A'] = 'b'", set()),
        ("print(os.environ.get('A'), dict(os.environ), os.environ['A'].split())", set()),
        ("os.environ['A'] = 'b'", {("variable", "A", "b")}),
        ("del os.environ['A']", {("variable", "A", None)}),
        ("os.environ.update({'A': x, **y})", {("variable", "A", None), ("variable", "", None)}),
        ("own.configure()", {("variable", "A", "b"), ("setting", "", None)}),
        ("own.harmless()", {("setting", "", None)}),
        ("seed_everything(1)", {("seed", "", None)}),
        ("sys.path += ['a']", {("path", "", None)}),
        ("shutil.copy(a, b)", {("setting", "", None)}),
        ("from own import size; size += [1]", {("setting", "", None)}),
        ("if __name__ != '__main__': os.putenv('A', 'b')", {("variable", "A", "b")}),
    ],
)
def test_the_changes_before_an_import(statement, changes):
    own = "def configure(): os.putenv('A', 'b')\ndef harmless(): pass"
    step = plan(f"import os, sys, own\n{statement}\nimport a", own=own)[-1]
    found = {(each.kind, each.variable, each.value) for each in step.changes if each.kind != "code"}
    assert found == changes


@pytest.mark.parametrize(
    ("text", "is_kept"),
    [
        ("START = time.time()", True),
        ("def f(stamp=datetime.now()): pass", True),
        ("torch.manual_seed(time.time_ns())", True),
        ("g = torch.Generator(); g.seed()", True),
        ("t = time.time()\nprint(time.time() - t)", False),
        ("def f():\n  t = time.time()", False),
        ("if __name__ == '__main__':\n  t = time.time()", False),
    ],
)
def test_a_module_that_keeps_the_time_is_told_from_one_that_measures(text, is_kept):
    assert bool(import_plan.find_kept_value(import_plan.Source("", "a.py", text))) == is_kept
