"""Reads the program's source, to list its imports and what the program changes before each.

An import that the parent makes ahead of time must not depend on those changes.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
VARIABLE_READERS = ("get", "copy", "items", "keys", "values")
SEEDING = re.compile(r"seed|^set_?(rng_)?state$")
# Any other call may change what a module of the user's does, or see what the module has done.
HARMLESS_CALLS = re.compile(
    r"print|len|int|float|str|bool|list|dict|set|tuple|range|sorted|min|max|sum|isinstance|Path"
    r"|(os\.)?(getenv|getpid|getcwd|cpu_count|environ\.\w+)|os\.path\.(join|abspath|(dir|base)name)"
    r"|time\.\w+|(logging\.)?getLogger|(argparse\.)?ArgumentParser"
    r"|.*\.(add_argument|parse_args|split|strip|format|lower|upper|resolve)"
)
HARMLESS_DECORATORS = (
    "classmethod",
    "dataclass",
    "lru_cache",
    "no_grad",
    "property",
    "staticmethod",
)
# A package takes the streams, loggers and handlers as it finds them when it is imported.
PROCESS_SETTINGS = re.compile(
    r"sys\.(stdout|stderr|excepthook)|signal\.signal|(.*\.)?"
    r"(dup2|redirect_std\w+|dictConfig|fileConfig|setLoggerClass|getLogger\.(setLevel|propagate))"
)
CLOCKS = re.compile(r"^((time|monotonic|perf_counter)(_ns)?|strftime|ctime|(utc)?now|today|uuid1)$")


class Change(NamedTuple):
    """`kind` is "variable", "seed", "path", "process", "setting" for any other change, or "code"
    for what may only look."""

    kind: str
    place: str
    variable: str = ""  # empty if only a run would tell
    value: str | None = None


class Step(NamedTuple):
    module: str
    names: tuple[str, ...]  # after "from MODULE import"
    is_own: bool
    changes: tuple[Change, ...]
    try_block: ast.Try | None = None


class Source:
    def __init__(self, package: str, path: str, text: bytes | str) -> None:
        self.package = package
        self.path = path
        with warnings.catch_warnings():  # Python shows them when it compiles the file itself
            warnings.simplefilter("ignore")
            self.body = ast.parse(text).body
        self.definitions = {each.name: each for each in self.body if isinstance(each, DEFINITIONS)}
        self.imported: dict[str, tuple[str, str]] = {}  # by local name: the module, a name in it
        for node in walk_import_time(self.body):
            self.note_import(node)

    def note_import(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                self.imported[alias.asname or alias.name.partition(".")[0]] = (alias.name, "")
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                self.imported[alias.asname or alias.name] = (self.resolve(node), alias.name)

    def resolve(self, node: ast.ImportFrom) -> str:
        base = self.package.rsplit(".", node.level - 1)[0] if node.level else ""
        return ".".join(filter(None, [base, node.module]))

    def list_imports(self, node: ast.AST) -> list[tuple[str, tuple[str, ...]]]:
        if isinstance(node, ast.ImportFrom):
            return [(self.resolve(node), tuple(alias.name for alias in node.names))]
        return [(alias.name, ()) for alias in node.names] if isinstance(node, ast.Import) else []

    def mentions(self, names: tuple[str, ...]) -> bool:
        return any(spell(node)[-1] in names for each in self.body for node in ast.walk(each))

    def place(self, node: ast.AST) -> str:
        return f"{self.path.rpartition('/')[2]}:{getattr(node, 'lineno', 1)}"


def walk_import_time(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like ast.walk, but passes over the bodies of functions and of the main guard."""
    for node in nodes:
        yield node
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield from walk_import_time([node.args, *node.decorator_list])
        elif isinstance(node, ast.If) and is_main_guard(node):
            yield from walk_import_time(node.orelse)
        elif not isinstance(node, ast.Lambda):
            yield from walk_import_time(ast.iter_child_nodes(node))


def is_main_guard(node: ast.AST) -> bool:
    test = node.test if isinstance(node, ast.If) else None
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    sides = {text_of(side) or spell(side)[0] for side in (test.left, *test.comparators)}
    return sides == {"__name__", "__main__"}


def spell(node: ast.AST) -> list[str]:
    """The names in a dotted expression: a.b[0].c() gives a, b and c."""
    if isinstance(node, ast.Attribute):
        return [*spell(node.value), node.attr]
    if isinstance(node, (ast.Subscript, ast.Call)):
        return spell(node.func if isinstance(node, ast.Call) else node.value)
    return [node.id] if isinstance(node, ast.Name) else [""]


def text_of(node: ast.AST | None) -> str | None:
    if type(node).__name__ == "Index":  # Python 3.8 wraps a subscript
        node = vars(node)["value"]
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))


def find_variables(node: ast.AST, assigned: ast.AST | None) -> list[tuple[str | None, str | None]]:
    """The names and values of the variables that the node sets, as far as they are constants."""
    if isinstance(node, ast.Assign) and spell(node.value)[-1] == "environ":
        return [(None, None)] if isinstance(node.value, (ast.Attribute, ast.Name)) else []
    if isinstance(node, ast.Subscript) and is_stored(node) and spell(node)[-1] == "environ":
        return [(text_of(node.slice), text_of(assigned))]
    if not isinstance(node, ast.Call):
        return []
    *owner, function = spell(node)
    is_method = owner[-1:] == ["environ"] and function not in VARIABLE_READERS
    is_direct = isinstance(node.func, ast.Attribute) and not isinstance(
        node.func.value, (ast.Call, ast.Subscript)
    )
    if is_method and is_direct and function == "update":
        keys = [key for each in node.args for key in getattr(each, "keys", [None])]
        return [(name, None) for name in [*map(text_of, keys), *(k.arg for k in node.keywords)]]
    if (is_method and is_direct) or function in ("putenv", "unsetenv"):
        name, value, *_ = [*map(text_of, node.args), None, None]
        return [(name, value if function != "pop" else None)]
    return [(None, None)] if function == "load_dotenv" else []


def classify(node: ast.AST, source: Source) -> str | None:
    """The kind of change that the node may make, other than to a variable."""
    if isinstance(node, DEFINITIONS):  # a decorator or a base class may keep a register
        is_decorated = any(
            spell(each)[-1] not in HARMLESS_DECORATORS for each in node.decorator_list
        )
        has_base = any(spell(each)[0] in source.imported for each in getattr(node, "bases", ()))
        return "setting" if is_decorated or has_base else None
    names = spell(node.target if isinstance(node, ast.AugAssign) else node)
    is_stored_to = isinstance(node, ast.AugAssign) or (
        is_stored(node) and not isinstance(node, ast.Name)
    )
    if not isinstance(node, ast.Call) and not (is_stored_to and names[0] in source.imported):
        return None
    if names[:2] == ["sys", "path"] or names[-1] in ("addsitedir", "chdir"):
        return "path"
    is_raising = names[-1] in ("filterwarnings", "simplefilter") and "'error'" in ast.dump(node)
    if is_raising or PROCESS_SETTINGS.fullmatch(".".join(names)):
        return "process"
    if isinstance(node, ast.Call) and SEEDING.search(names[-1]):
        return "seed"
    is_harmless = names[0] in source.definitions or HARMLESS_CALLS.fullmatch(".".join(names))
    return "code" if isinstance(node, ast.Call) and is_harmless else "setting"


def find_called_function(node: ast.stmt, source: Source) -> ast.FunctionDef | None:
    """The program's own function that the statement is a call of, as in sys.exit(main())."""
    call = getattr(node, "value", None)
    while isinstance(call, ast.Call) and spell(call)[-1] == "exit" and call.args:
        call = call.args[0]
    is_call = isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    function = source.definitions.get(spell(call)[0]) if call and is_call else None
    return function if isinstance(function, ast.FunctionDef) else None


def list_calls(node: ast.AST, source: Source) -> Iterator[ast.Call]:
    """With those in the module's own functions that the node calls."""
    for call in (each for each in walk_import_time([node]) if isinstance(each, ast.Call)):
        yield call
        function = source.definitions.get(spell(call)[0])
        if isinstance(function, ast.FunctionDef):
            yield from (each for each in ast.walk(function) if isinstance(each, ast.Call))


def find_kept_value(source: Source) -> str | None:
    """Says where a module keeps a value of its process that no trace would see being made."""
    nodes = list(walk_import_time(source.body))
    measures = [each for each in nodes if isinstance(getattr(each, "op", None), ast.Sub)]
    measures += [each for each in nodes if isinstance(each, ast.Compare)]
    measured = {spell(part)[0] for each in measures for part in ast.walk(each)}
    for node in nodes:
        names = spell(node)
        is_seeding = isinstance(node, ast.Call) and "seed" in names[-1]
        is_global = names[-2:-1] in (["random"], ["torch"])
        if isinstance(node, ast.Call) and names[-1] == "seed" and not (node.args or is_global):
            return f"{source.place(node)} seeds a generator at random"
        if names[-2:] == ["rank_zero_only", "rank"]:
            return f"{source.place(node)} keeps the rank"
        modules = [module for module, _ in source.list_imports(node)]
        if "__main__" in (*modules, text_of(getattr(node, "slice", None))):
            return f"{source.place(node)} looks at the program, which has not run yet"
        is_kept = is_seeding or isinstance(node, ast.arguments)
        # A module may time its own import.
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value not in measures:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            is_kept = spell(target)[0] not in measured
        for call in list_calls(node, source) if is_kept else ():
            if CLOCKS.search(spell(call)[-1]):
                return f"{source.place(call)} keeps the time"
    return None


class Planner:
    """`find_own` gives the source of a module that is not installed, and None for other modules."""

    def __init__(
        self, find_own: Callable[[str], Source | None], may_import: Callable[[Step], bool]
    ) -> None:
        self.find_own = find_own
        self.may_import = may_import
        self.changes: dict[tuple[str, str, str | None], Change] = {}
        self.visited: set[object] = set()

    def is_new(self, thing: object) -> bool:
        count = len(self.visited)
        self.visited.add(thing)
        return len(self.visited) > count

    def note(self, change: Change) -> None:
        self.changes.setdefault((change.kind, change.variable, change.value), change)

    def list_own(self, module: str, names: Iterable[str]) -> list[Source]:
        parts = module.split(".")
        modules = [".".join(parts[:count]) for count in range(1, len(parts) + 1)]
        modules += [f"{module}.{name}" for name in names]
        return [source for source in map(self.find_own, modules) if source]

    def scan_name(self, source: Source, names: list[str]) -> None:
        """Follows a name to the definition that a call of it would run."""
        definition = source.definitions.get(names[0])
        if definition and self.is_new(definition):
            self.scan(source, ast.walk(definition))
        module, name = source.imported.get(names[0]) or source.imported.get("*") or ("", "")
        # The names that remain to be looked up in that module.
        rest = {"": names[1:], "*": names}.get(name, [name, *names[1:]])
        if module and self.is_new((module, *rest)):
            for each in self.list_own(module, rest[:1]):
                for start in range(len(rest)):
                    self.scan_name(each, rest[start:])

    def scan(self, source: Source, nodes: Iterable[ast.AST]) -> None:
        assigned: dict[ast.AST, ast.AST] = {}  # the value, by the target
        for node in nodes:
            place, names = source.place(node), spell(node)
            if isinstance(node, ast.Assign):
                assigned[node.targets[0]] = node.value
            variables = find_variables(node, assigned.get(node))
            for name, value in variables:
                self.note(Change("variable", place, name or "", value))
            source.note_import(node)
            for module, imported_names in source.list_imports(node):
                for each in filter(self.is_new, self.list_own(module, imported_names)):
                    self.scan(each, walk_import_time(each.body))
            if not variables and (kind := classify(node, source)):
                self.note(Change(kind, place))
            if isinstance(node, ast.Call) or names[-1] == "environ":
                self.note(Change("code", place))
            if isinstance(node, (ast.Name, ast.Attribute)) and not is_stored(node):
                self.scan_name(source, names)

    def plan_import(
        self, module: str, names: tuple[str, ...], try_block: ast.Try | None
    ) -> Iterator[Step]:
        """A module of the user's that stays with the ranks still has its own imports planned."""
        sources = self.list_own(module, names)
        step = Step(module, names, bool(sources), tuple(self.changes.values()), try_block)
        if not sources or self.may_import(step):
            self.visited.update(sources)
            yield step
            return
        for source in filter(self.is_new, sources):
            branches = (
                vars(each)["orelse"] if is_main_guard(each) else [each] for each in source.body
            )
            body = [node for branch in branches for node in branch]
            yield from self.plan(source, body, try_block)

    def plan(
        self, source: Source, body: list[ast.stmt], try_block: ast.Try | None = None
    ) -> Iterator[Step]:
        """Yields the imports that run whatever the arguments are, in the program's order."""
        for node in body:
            function = find_called_function(node, source)
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                source.note_import(node)
                for module, names in source.list_imports(node):
                    yield from self.plan_import(module, names, try_block)
            elif isinstance(node, ast.If) and is_main_guard(node):
                yield from self.plan(source, node.body, try_block)
            elif isinstance(node, ast.Try):
                yield from self.plan(source, node.body, node if node.handlers else try_block)
                self.scan(source, walk_import_time([*node.handlers, *node.orelse, *node.finalbody]))
            elif isinstance(node, ast.With):
                self.scan(source, walk_import_time(node.items))
                yield from self.plan(source, node.body, try_block)
            elif function and self.is_new(function):
                calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
                call = next(each for each in calls if spell(each) == [function.name])
                self.scan(source, walk_import_time([*call.args, *call.keywords]))
                yield from self.plan(source, function.body, try_block)
            else:
                self.scan(source, walk_import_time([node]))
