"""A user's own rewrites: a Python function, or a file of edited SQL."""

import inspect
import runpy
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path

import msgspec

from nlsql import _core
from nlsql.analysis.ceiling.rewrites import Context, Rewrite
from nlsql.errors import InputError
from nlsql.files.disk import stem
from nlsql.importers.fields import numbered
from nlsql.importers.predictions import read_predictions
from nlsql.snapshot.model import Answer

UserFunction = Callable[..., str | None]

_OFFERED = ("dialect", "question", "tables")


def from_function(function: UserFunction, name: str | None = None) -> Rewrite:
    """`function` takes the SQL, and by keyword whichever of `_OFFERED` it names."""
    label: str = name or getattr(function, "__name__", type(function).__name__)
    try:
        wanted = [key for key in _OFFERED if key in inspect.signature(function).parameters]
    except ValueError:  # Some built-in functions have no signature.
        wanted = []

    def guarded(sql: str, context: Context) -> str:
        def fault(what: str) -> InputError:
            cause = f"on question {context.question_id}, the rewrite {label} {what}"
            return InputError(
                "rewrite_failed", cause, rewrite=label, question_id=context.question_id
            )

        if _core.is_blank(sql):
            return sql
        given = {key: getattr(context, key) for key in wanted}
        if "tables" in given:  # A user's function gets lists and dicts, as in a snapshot's header.
            given["tables"] = msgspec.json.decode(msgspec.json.encode(context.tables))
        try:
            new = function(sql, **given)
        except (Exception, SystemExit) as error:
            raise fault(f"raised {_described(error)}") from error
        if not isinstance(new, str | None):
            raise fault(f"returned {type(new).__name__}; return SQL, or None to leave it")
        return sql if new is None else new

    return Rewrite(label, guarded)


def from_reference(reference: str) -> Rewrite:
    """Loads `module:function` or `file.py:function`."""
    home, _, name = reference.rpartition(":")
    # As under `python -m` and `python file.py`, the user's code can import what lies beside it.
    folder = str(Path(home).resolve().parent if home.endswith(".py") else Path.cwd())
    sys.path.insert(0, folder)
    try:
        names = runpy.run_path(home) if home.endswith(".py") else vars(import_module(home))
    except (Exception, SystemExit) as error:
        cause = f"the rewrite {reference} cannot be loaded: {_described(error)}"
        raise InputError("unknown_rewrite", cause, rewrite=reference) from error
    finally:
        sys.path.remove(folder)
    if not callable(function := names.get(name)):
        raise InputError("unknown_rewrite", f"{home} has no function {name}", rewrite=reference)
    return from_function(function, name)


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def from_edits(path: Path, db_ids: Mapping[str, str | None]) -> Rewrite:
    """Reads SQL for some of the questions in `db_ids`. An empty entry is no edit."""
    source, entries, *_ = read_predictions(path, with_gold=False)
    edits = {}
    names = numbered(entry.id for entry in entries)
    for at, (name, entry) in enumerate(zip(names, entries, strict=True)):
        if not entry.id:
            cause = "edits join by id, so each needs a question_id"
            raise source.error(at, "missing_field", cause, field="question_id")
        if name not in db_ids and entry.id in db_ids:
            cause = f"question {entry.id} has a second edit"
            raise source.error(at, "duplicate_question", cause, question_id=entry.id)
        if name not in db_ids:
            cause = f"question {name} is not in the snapshot; edits join by id, not by position"
            raise source.error(at, "unknown_question", cause, question_id=name)
        if entry.db_id and db_ids[name] not in (None, entry.db_id):
            cause = f"the edit is for {entry.db_id}, but question {name} is about {db_ids[name]}"
            raise source.error(at, "db_mismatch", cause, question_id=name)
        edit = entry.candidates[0] if entry.candidates else Answer()
        if edit.sql is None and edit.reply is not None:
            raise source.error(at, "wrong_type", "the edited SQL must be text", question_id=name)
        if edit.sql and edit.sql.strip():
            edits[name] = edit.sql
    return Rewrite(stem(path), lambda sql, context: edits.get(context.question_id, sql))
