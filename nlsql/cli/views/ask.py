"""An answer as blocks for a terminal or Markdown."""

import json
from collections.abc import Iterator

from nlsql.console.document import Block, Code, Lines, Table
from nlsql.console.escape import one_line
from nlsql.pipeline.runs.ask import Asked
from nlsql.wording import count

_CELL_WIDTH = 80


def asked_blocks(asked: Asked, most_rows: int) -> Iterator[Block]:
    if asked.abstained:
        votes, voters = asked.notes["vote"]["votes"], asked.notes["vote"]["voters"]
        yield Lines([f"No answer: the votes disagree, with at most {votes} of {voters} alike."])
        return
    if text := asked.sql or (asked.reply or "").strip():
        yield Code(text)
    if asked.rows is None or asked.columns is None or asked.row_count is None:
        yield Lines([f"No answer: {asked.error}"])
        return
    rows = asked.rows[:most_rows]
    if rows:
        columns = zip(*rows, strict=True)
        align = "".join(">" if all(map(_is_number, column)) else "<" for column in columns)
        names = [one_line(name, _CELL_WIDTH) for name in asked.columns]
        yield Table(names, [list(map(_cell, row)) for row in rows], align)
    total = count(asked.row_count, "row")
    yield Lines([total if len(rows) == asked.row_count else f"The first {len(rows):,} of {total}"])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | None) or (
        isinstance(value, dict) and "$decimal" in value
    )


def _cell(value: object) -> str:
    match value:
        case None:
            text = "NULL"
        case str():
            text = value
        case {"$blob": digits} | {"$text": digits}:
            text = f"x'{digits}'"
        case dict() if len(value) == 1 and (key := next(iter(value)))[:1] == "$" != key[1:2]:
            text = str(value[key])
        case _:
            text = json.dumps(value, ensure_ascii=False)
    return one_line(text, _CELL_WIDTH)
