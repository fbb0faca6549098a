"""Makes the program's imports in the parent, as far as each rank would have got the same.

An import cannot be undone. So where one turns out unfit, a new parent is to stop short of it.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import site
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from rankrun_hazards import find_hazards, list_open_files
from rankrun_import_plan import Change, Planner, Step, find_kept_value
from rankrun_import_trace import Effects, ImportTrace
from rankrun_known_packages import LATE_IMPORTS, PYTHON_VARIABLES
from rankrun_sources import (
    find_own,
    find_program,
    find_spec,
    is_own,
    is_standard,
    read_imported_source,
    read_signature,
)
from rankrun_wrapping import attributes_of

NO_LIMIT = 1 << 30
ARGUMENT_READERS = ("argv", "parse_args", "parse_known_args", "FLAGS")
CUSTOMIZING = Step("sitecustomize", (), False, ())


class Refusal(Exception):
    """Its arguments are the words of the report."""


class Limits(NamedTuple):
    """What an earlier parent has found out, as counts of steps."""

    own_steps: int = NO_LIMIT  # from there on, the user's modules are left to the ranks
    steps: int = NO_LIMIT
    reason: str = ""


class Outcome(NamedTuple):
    """What a step has turned out to do."""

    step: Step
    effects: Effects
    has_own_code: bool
    has_compiled_code: bool
    uses_generators: bool
    has_seeded: bool

    def reads(self, name: str) -> bool:
        return name in self.effects.names_read or name.startswith(
            tuple(self.effects.prefixes_sought)
        )


def predict_conflict(step: Step, has_own_code: bool) -> str | None:
    for change in step.changes:
        if change.kind == "variable" and not change.variable:
            return f"{change.place} may set variables before {step.module} is imported"
        reaches_packages = change.kind == "process" and step.module != LATE_IMPORTS["torch"]
        if reaches_packages or (change.kind in ("process", "setting", "path") and has_own_code):
            later = f"the later import of {step.module}"
            return f"{change.place} may change what {later} does; import before that line"
    return None


def depends_on_variable(outcome: Outcome, change: Change, current_value: str | None) -> bool:
    name = change.variable
    if name in outcome.effects.names_written:
        return True
    if change.value is not None and change.value == current_value:
        return False
    may_be_read = outcome.has_compiled_code and not name.startswith(PYTHON_VARIABLES)
    return may_be_read or outcome.reads(name)


def find_conflict(outcome: Outcome) -> str | None:
    has_set_variables = outcome.has_own_code and bool(outcome.effects.names_written)
    later = f"the later import of {outcome.step.module}"
    for change in outcome.step.changes:
        name = change.variable
        if name and depends_on_variable(outcome, change, os.environ.get(name)):
            return f"{change.place} sets {name}, on which {later} may depend; set {name} with --env"
        if change.kind == "seed" and outcome.uses_generators:
            return f"{change.place} seeds a generator, and {later} uses one"
        if change.kind == "code" and (outcome.has_seeded or has_set_variables):
            what = "seeds a generator" if outcome.has_seeded else "sets variables"
            return f"{change.place} would see that {later} {what}"
    return predict_conflict(outcome.step, outcome.has_own_code)


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """They take a third of the time to import PyTorch, and find next to nothing."""
    thresholds = gc.get_threshold()
    gc.set_threshold(NO_LIMIT)
    yield
    gc.freeze()  # a collection in a rank would write to every page, and so copy it
    if gc.get_threshold()[0] == NO_LIMIT:  # or else an import has chosen its own
        gc.set_threshold(thresholds[0])


def path_of(module: object) -> str:
    return str(attributes_of(module).get("__file__") or "<none>")


class Imports:
    def __init__(self, names: list[str], limits: Limits, trace: ImportTrace) -> None:
        self.is_auto = "auto" in names
        self.names = [name for name in names if name != "auto"]
        self.limits = limits
        self.trace = trace
        self.files_before = list_open_files()
        self.position = 0
        self.outcomes: list[Outcome] = []  # of the steps that have loaded something
        self.sources: list[str] = []  # the paths of the program and of the user's modules
        self.signatures: dict[str, object] = {}
        self.reads_arguments = False
        self.reason: str | None = limits.reason  # why some imports are left to the ranks

    def is_named(self, module: str) -> bool:
        return any(
            f"{name}.".startswith(f"{module}.") or module.startswith(f"{name}.")
            for name in self.names
        )

    def is_tentative(self, step: Step) -> bool:
        """Whether the module is one of the user's that only `auto` has chosen."""
        return step.is_own and not self.is_named(step.module)

    def may_import_own(self, step: Step) -> bool:
        if self.position >= self.limits.own_steps or not (
            self.is_auto or self.is_named(step.module)
        ):
            return False
        reason = None if step.module in sys.modules else predict_conflict(step, True)
        self.reason = self.reason or reason
        return not reason

    def plan(self) -> Iterator[Step]:
        planner = Planner(find_own, self.may_import_own)
        program = find_program()
        if program:
            self.sources.append(program.path)
            if program.package:
                yield from planner.plan_import(program.package, (), None)
            if sys.argv[0] == "-m":  # as it is once Python has found the module
                sys.argv[0] = program.path
        steps = planner.plan(program, program.body) if program else iter(())
        while self.is_auto or not all(name in sys.modules for name in self.names):
            if not (step := next(steps, None)):
                break
            yield step
        late = [name for package, name in LATE_IMPORTS.items() if package in sys.modules]
        for name in [*self.names, *filter(find_spec, late)]:
            if name not in sys.modules:
                list(steps)  # any statement of the program may come before this import
                yield from planner.plan_import(name, (), None)

    def has_gained(self) -> bool:
        return any(outcome.step is not CUSTOMIZING for outcome in self.outcomes)

    def give_up(self, step: Step, reason: str) -> NoReturn:
        self.trace.remove_own_directories()
        if step.is_own and self.position < self.limits.own_steps:
            raise Refusal("retry", str(self.position), str(self.limits.steps), reason)
        if self.has_gained():
            raise Refusal("retry", str(self.limits.own_steps), str(self.position), reason)
        raise Refusal("plain", reason)

    def is_missing(self, step: Step, error: BaseException) -> bool:
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        may_be_on_new_path = any(change.kind == "path" for change in step.changes)
        is_absent = f"{step.module}.".startswith(f"{absent}.")
        return is_absent and step.module in self.names and not may_be_on_new_path

    def find_kept(self, step: Step, effects: Effects, own_paths: list[str]) -> Iterator[str]:
        if any(find_hazards(self.files_before)):
            gc.collect()  # a file may be open only because its cycle has not been collected
            for hazard in find_hazards(self.files_before):
                yield f"the imports of {step.module} {hazard}"
        yield from effects.kept
        place = self.trace.generators.find_shared_draw()
        if place is not None:
            yield f"{place or step.module} draws a random number, which ranks would share"
        for path in own_paths:
            source = None if path.endswith(".so") else read_imported_source(path)
            if source and (reason := find_kept_value(source)):
                yield reason
            self.reads_arguments |= bool(source and source.mentions(ARGUMENT_READERS))
        if self.is_tentative(step):
            yield from (f"{place} reads {name}" for name, place in effects.rank_values_kept.items())

    def take_step(self, step: Step, action: Callable[[], object]) -> bool:
        """Returns whether the import has succeeded."""
        generators = self.trace.generators
        modules, states = set(sys.modules), generators.read_states()
        failure = None
        with self.trace.watch(self.is_tentative(step)) as effects:
            try:
                action()
            except BaseException as error:
                failure = error
        if failure and effects.kept:  # the trace has stopped the import
            self.give_up(step, effects.kept[0])
        if failure:
            text = f"cannot import {step.module}: {type(failure).__name__}: {failure}"
            if self.is_missing(step, failure):
                raise Refusal("failed", text)
            if not (step.try_block and isinstance(failure, ImportError)):
                self.give_up(step, text)
        new_modules = set(sys.modules) - modules
        paths = [path_of(sys.modules[name]) for name in new_modules]
        paths = [path for path in paths if not is_standard(path)]
        if paths:
            own_paths = list(filter(is_own, paths))
            is_late = step.module == LATE_IMPORTS["torch"]  # whose libraries read no variable
            is_compiled = any(path.endswith(".so") for path in paths) or effects.has_loaded_library
            has_drawn = generators.undo_harmless_draws(new_modules)
            uses_generators = has_drawn or generators.read_states() != states
            has_seeded = uses_generators and generators.is_any_seeded()
            outcome = Outcome(
                step,
                effects,
                bool(own_paths),
                is_compiled and not is_late,
                uses_generators,
                has_seeded,
            )
            reason = find_conflict(outcome) or next(self.find_kept(step, effects, own_paths), None)
            if reason:
                self.give_up(step, reason)
            self.outcomes.append(outcome)
            self.sources += own_paths
        return not failure

    def take_steps(self) -> None:
        failed_blocks = []
        for step in self.plan():
            if self.position == self.limits.steps:
                break
            spec = find_spec(step.module.partition(".")[0])
            is_new = step.module not in sys.modules and not (
                spec and is_standard(spec.origin or "<")
            )
            if is_new and (reason := predict_conflict(step, step.is_own)):
                self.reason = reason
                break
            # The program may put a module on its path, and a rank then imports that module itself.
            is_found = spec or step.module in self.names
            action = functools.partial(__import__, step.module, fromlist=step.names)
            is_reached = is_found and step.try_block not in failed_blocks
            if is_reached and not self.take_step(step, action):
                failed_blocks.append(step.try_block)
            self.position += 1

    def run(self, add_programs_directory: Callable[[], None]) -> None:
        def customize() -> None:
            site.execsitecustomize()
            if site.ENABLE_USER_SITE:
                site.execusercustomize()

        program_word = sys.argv[0]
        try:
            with self.trace.install(), without_collections():
                self.take_step(CUSTOMIZING, customize)
                add_programs_directory()
                self.take_steps()
        except RecursionError as error:
            raise Refusal("plain", "the program's calls are nested too deeply to follow") from error
        finally:
            sys.argv[0] = program_word
            self.trace.remove_temporary_paths()
        if self.reason and not self.has_gained():
            raise Refusal("plain", self.reason)
        self.signatures = {
            path: read_signature(path) for path in [*self.sources, *self.trace.paths_read]
        }
        for path, signature in self.trace.source_signatures.items():
            if self.signatures.get(path):  # a module in a temporary directory is gone by now
                self.signatures[path] = signature

    def is_outdated(self) -> bool:
        return any(read_signature(path) != known for path, known in self.signatures.items())
