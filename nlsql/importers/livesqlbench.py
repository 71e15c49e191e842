"""LiveSQLBench's records, whose lists of SQL are the steps of one script, and no alternatives."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from nlsql import _core
from nlsql.errors import warn
from nlsql.importers.alternatives import split_queries
from nlsql.importers.source import Record, Source
from nlsql.wording import as_unicode, count

MARKS = frozenset({"solsql", "selecteddatabase"})
"""Column keys that only its files have."""


def join_scripts(source: Source, records: Sequence[Record]) -> None:
    """Puts text in place of the lists that came from `sol_sql` and `pred_sqls`."""
    keys = {ours: _core.column_key(theirs[0]) for ours, theirs in source.columns.items()}
    has_solution, has_list = keys.get("gold_sql") == "solsql", keys.get("prediction") == "predsqls"
    # Other harnesses keep their samples in `pred_sqls`, best first.
    is_script = keys.get("question_id") == "instanceid" or not MARKS.isdisjoint(keys.values())
    for record in records if has_solution or has_list else ():
        if has_solution and (steps := _steps(record.get("gold_sql"))) is not None:
            record["gold_sql"] = _gold(steps)
        if has_list and (steps := _steps(record.get("prediction"))) is not None:
            if is_script:
                record["prediction"] = _script(steps)
            else:
                del record["prediction"]
                record["candidates"] = [{"sql": sql} for sql in steps]


def warn_of_set_up(source: Source, records: Sequence[Record]) -> None:
    if number := sum(any(_steps(record.get("preprocess_sql")) or ()) for record in records):
        warn(
            f"{source.path}: the preprocess_sql of {count(number, 'question')} is not run, since "
            "nothing may write to the database"
        )


def _steps(value: Any) -> list[str] | None:
    if isinstance(value, str):
        text, value = value, [value]
        with suppress(ValueError, RecursionError):  # A table's cell holds a list as JSON.
            value = json.loads(text) if text.startswith("[") else value
    is_sql = isinstance(value, list) and all(isinstance(step, str) for step in value)
    return value if is_sql else None


def _script(steps: Sequence[str]) -> str:
    # The line break ends a comment that a step may end with.
    return "\n;\n".join(steps)


def _gold(steps: Sequence[str]) -> str:
    """The last step gives the result. If the others only read, it needs none of them."""
    script = _script(steps)
    return split_queries(script)[-1] if as_unicode(script) == script else script
