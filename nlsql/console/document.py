"""A report as blocks of plain text, and those blocks as terminal text, Markdown or CSV."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nlsql.console import escape

Cell = str | int | float | None


class Heading(NamedTuple):
    text: str
    is_minor: bool = False
    """It introduces the next block, and starts no section."""


class Lines(NamedTuple):
    lines: Sequence[str]
    is_list: bool = False


class Code(NamedTuple):
    """Text whose line breaks and spacing matter."""

    text: str
    language: str = ""


class Fold(NamedTuple):
    """Blocks that Markdown hides until they are asked for. The title must be our own words."""

    title: str
    blocks: Sequence["Block"]


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    align: str = ""
    """`<` or `>` for each column. Those not given are on the left."""


Block = Heading | Lines | Code | Fold | Table


def render(blocks: Iterable[Block], output_format: str) -> str:
    """The blocks as `text` or `markdown`."""
    to_string = _markdown if output_format == "markdown" else _text
    parts: list[str] = []
    after_heading = False
    for block in blocks:
        if isinstance(block, Lines) and not block.lines:
            continue
        is_tight = after_heading and output_format == "text"
        parts.append(("" if not parts else "\n" if is_tight else "\n\n") + to_string(block))
        after_heading = isinstance(block, Heading)
    return escape.inert("".join(parts)) + "\n"


def to_csv(table: Table) -> str:
    import csv
    import io

    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [escape.spreadsheet(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (table.columns, *table.rows)
    )
    return buffer.getvalue()


def printable_csv(table: Table) -> str:
    """As `to_csv`, for a terminal or a log: each row is one line, with no control character."""

    def cells(row: Sequence[Cell]) -> list[Cell]:
        return [escape.one_printable_line(c) if isinstance(c, str) else c for c in row]

    columns = list(map(escape.one_printable_line, table.columns))
    return escape.inert(to_csv(Table(columns, list(map(cells, table.rows)))))


def _shown(cell: Cell) -> str:
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def _text(block: Block) -> str:
    match block:
        case Heading(text):
            return escape.one_line(text)
        case Lines(lines, is_list):
            bullet = "  - " if is_list else ""
            return "\n".join(bullet + escape.one_line(line) for line in lines)
        case Code(text):
            return "\n".join(f"    {line}".rstrip() for line in escape.printable(text).split("\n"))
        case Fold(title, blocks):
            return render([Heading(title), *blocks], "text").rstrip("\n")
        case Table(columns, rows, align):
            cells = [[escape.one_line(_shown(cell)) for cell in row] for row in (columns, *rows)]
            cells = cells if any(columns) else cells[1:]
            widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
            sides = align.ljust(len(columns), "<")
            return "\n".join("".join(map(_padded, row, widths, sides)).rstrip() for row in cells)


def _padded(cell: str, width: int, side: str) -> str:
    padding = " " * (width - _width(cell))
    return "  " + (padding + cell if side == ">" else cell + padding)


def _markdown(block: Block) -> str:
    match block:
        case Heading(text, is_minor):
            return escape.markdown_line(text) if is_minor else f"### {escape.markdown(text)}"
        case Lines(lines, is_list):
            escaped = map(escape.markdown_line, lines)
            return "\n".join(f"- {line}" for line in escaped) if is_list else "  \n".join(escaped)
        case Code(text, language) if language:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}{language}\n{escape.printable(text)}\n{fence}"
        case Fold(title, blocks):
            folded = render(blocks, "markdown")
            return f"<details><summary>{title}</summary>\n\n{folded}\n</details>"
        case Code():
            return "<!-- -->\n\n" + _text(block)  # The comment ends a list before it.
        case Table(columns, rows, align):
            rule = ["--:" if side == ">" else "---" for side in align.ljust(len(columns))]
            head, *body = [[escape.markdown(_shown(c)) for c in row] for row in (columns, *rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
