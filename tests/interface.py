"""The public interface as a set of facts, each one line of text.

`released_interface.txt` holds the facts of the last release. To add those of a new release, run
`python tests/interface.py`. No fact is ever taken out.
"""

import inspect
import tempfile
from contextlib import chdir
from pathlib import Path

import gate
import nlsql

from commands import COMMANDS
from support import call

RELEASED = Path(__file__).with_name("released_interface.txt")

# Between them, these calls on the demo print every kind of JSON report that needs no model.
DRAFT, REVISED, DB = "runs/draft.jsonl", "runs/revised.jsonl", "--db forum.sqlite"
GATE = f"nlsql-gate --responses {REVISED} --labels labels.csv"
CALLS = {
    "freeze": f"nlsql freeze --pred draft.jsonl --gold questions.jsonl {DB} --out again",
    "score": f"nlsql score {DRAFT}",
    "metrics": f"nlsql score {DRAFT} --metrics",
    "compare": f"nlsql compare {DRAFT} {REVISED}",
    "diagnose": f"nlsql diagnose {DRAFT}",
    "ceiling": f"nlsql ceiling {DRAFT} {DB}",
    "probe": f"nlsql probe {DRAFT} {DB}",
    "check-gold": f"nlsql check-gold --gold questions.jsonl {DB}",
    "audit": f"nlsql audit archive.jsonl {DB}",
    "merge": f"nlsql merge {DRAFT} {REVISED} --by vote --out merged.jsonl",
    "report": f"nlsql report {DRAFT} --out page.html",
    "sample": "nlsql data sample --gold questions.jsonl --size 5 --seed 1 --out sample",
    "gate": f"{GATE} --baseline {DRAFT} --max-regressions 9 --require-release-ready",
    "bundle": f"{GATE} --bundle bundle --system-version 1 --contract glossary.csv",
    "verify": "nlsql-gate --verify-bundle bundle",
    "error": "nlsql score absent.jsonl",
}
ARCHIVE = '{"gold_sql": "SELECT 1", "predicted_sql": "SELECT 2", "match": true}\n'


def python_facts():
    for package in (nlsql, gate):
        for name in package.__all__:
            value, full = getattr(package, name), f"{package.__name__}.{name}"
            yield full
            if inspect.isfunction(value):
                yield from _signature(full, value)
            elif inspect.isclass(value):
                yield from _members(full, value)


def _members(full, cls):
    fields = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    for name in sorted({*fields, *vars(cls)}):
        if not name.startswith("_"):
            yield f"{full}.{name}"
    if issubclass(cls, tuple):
        yield f"{full} is the tuple {cls._fields}"
    if cls in (nlsql.Limits, nlsql.Scorer, nlsql.Model, nlsql.Calling, gate.Policy):
        yield from _signature(full, cls)


def _signature(full, function):
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    yield f"{full} requires {sorted(required)}"
    for position, parameter in enumerate(parameters):
        is_plain = isinstance(parameter.default, str | int | float | None)
        default = f"={parameter.default!r}" if is_plain else ""
        place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else f"argument {position}"
        yield f"{full} takes {parameter.name} as {place}"
        yield f"{full} takes {parameter.name}{default} as {place}"


def command_facts():
    for name, command in COMMANDS.items():
        yield name
        for option in command.params:
            for flag in (*option.opts, *option.secondary_opts):
                if flag.startswith("-"):
                    yield f"{name} {flag}{'' if option.is_flag else ' VALUE'}"
                    yield from (f"{name} {flag} {c}" for c in getattr(option.type, "choices", ()))


def json_facts():
    """It works in the current folder."""
    assert call("nlsql", "demo", "demo").code == 0
    with chdir("demo"):
        Path("archive.jsonl").write_text(ARCHIVE, encoding="utf-8")
        for name, line in CALLS.items():
            called = call(*line.split(), "--format", "json")
            yield f"{name} exits {called.code}"
            yield from (f"{name} prints {path}" for path in _key_paths(called.json, ""))


def _key_paths(value, path):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")


def facts():
    return {*python_facts(), *command_facts(), *json_facts()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        known = facts() | set(RELEASED.read_text(encoding="utf-8").splitlines())
    RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(known)), encoding="utf-8")
