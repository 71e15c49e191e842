"""Writes labels files: the pairs still to label, new labels, and merges."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Self

from nlsql import _core
from nlsql.console.document import Table, to_csv
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, locked, replacing
from nlsql.labels.judging import Judging
from nlsql.labels.queue import decisions_in
from nlsql.labels.tally import Pair
from nlsql.names import pairs
from nlsql.wording import DOES, EXPECTED, of_repeats

Row = Mapping[str, str]

LABEL_COLUMNS = (
    *("question_id", "candidate_id", "sql", "verdict", "severity", "note"),
    *("labelled_by", "labelled_at", "seen"),
)
"""Those of a label that is given through us."""

_QUEUE_COLUMNS = (
    *("why", "difference", "same_result", "question_id", "db_id", "earlier_questions", "question"),
    *("evidence", "expected", "candidate_id", "sql", "result", "reply", "repeats", "gold_sql"),
    *("gold_result", "verdict", "severity", "would_accept", "accept", "note", "labelled_by"),
    *("seen", "nlsql_audit"),
)
_ONLY_IF_USED = (
    *("difference", "same_result", "earlier_questions", "expected", "reply", "repeats"),
    *("would_accept", "accept", "nlsql_audit"),
)
_REVIEWERS_OWN = ("verdict", "severity", "accept", "note", "labelled_by")

_AS_ABOVE = "The same result as an earlier row. Left blank, it gets that row's verdict."
_YES = ("yes", "y", "x", "true")


@dataclass
class Sheet:
    """The cells of a labels file, with every column that it has. A row may lack empty ones."""

    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path, judging: Judging) -> Self:
        columns, cells = _core.read_label_cells(path, judging.vocabulary())
        filled = [{at: cell for at, cell in enumerate(row) if cell} for row in cells]
        names = _distinct_names(columns, used={at for row in filled for at in row})
        rows: list[Row] = [{names[at]: cell for at, cell in row.items()} for row in filled]
        return cls(list(names.values()), rows)

    def extend(self, other: "Sheet") -> None:
        """Adds the columns and the rows that this sheet lacks."""
        spelled = {_core.column_key(name): name for name in self.columns}
        own, taken = set(self.columns), set(other.columns)
        names: dict[str, str] = {}
        for name in other.columns:
            ours = name if name in own else spelled.get(_core.column_key(name), name)
            names[name] = name if ours in taken else ours
            taken.add(ours)
        self.columns += [name for name in names.values() if name not in own]
        present = Counter(map(_filled, self.rows))
        for row in other.rows:
            renamed = {names[name]: cell for name, cell in row.items()}
            present[_filled(renamed)] -= 1
            if present[_filled(renamed)] < 0:
                self.rows.append(renamed)

    def to_bytes(self) -> bytes:
        """CSV with a byte-order mark, without which Excel takes UTF-8 for its own code page."""
        rows = [[row.get(column) for column in self.columns] for row in self.rows]
        return to_csv(Table(self.columns, rows)).encode("utf-8-sig", errors="replace")

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.to_bytes())


def _distinct_names(header: Sequence[str], *, used: set[int]) -> dict[int, str]:
    """By position. A column with no name, or a repeated one, may still hold someone's work."""
    names: dict[int, str] = {}
    written, given = set(header), set[str]()
    for position, name in enumerate(header):
        if name and name not in given:
            names[position] = name
        elif name or position in used:
            numbered = (f"{name or 'column'} {number}" for number in count(position + 1))
            names[position] = next(n for n in numbered if n not in written and n not in given)
        else:
            continue
        given.add(names[position])
    return names


def _filled(row: Row) -> frozenset[tuple[str, str]]:
    return frozenset((name, cell) for name, cell in row.items() if cell)


def queue_row(pair: Pair) -> dict[str, str]:
    """What a reviewer sees of a pair. With a verdict, it is a label."""
    # The prose never stands alone in its cell, where "No data" would pass for a shifted verdict.
    does = DOES[pair.kind] if pair.kind else pair.text and "says"
    shown = {
        **pair._asdict(),
        **dict.fromkeys(_REVIEWERS_OWN),
        "why": pair.why,
        "would_accept": ";".join(pair.would_accept),
        "earlier_questions": "\n".join(
            f"{n}. {q}" for n, q in enumerate(pair.earlier_questions, 1)
        ),
        "expected": pair.expect and EXPECTED[pair.expect],
        "reply": f"{does}: {pair.text}" if pair.text else does,
        "repeats": pair.repeats and of_repeats(*pair.repeats),
        "nlsql_audit": pair.audit,
    }
    return {column: shown.get(column) or "" for column in _QUEUE_COLUMNS}


def label_row(pair: Pair, **given: str) -> dict[str, str]:
    """A label for the pair, with the cells that the reviewer has `given`."""
    cells = queue_row(pair) | given
    # Its id alone would not tell a later reader what a reply in prose had said.
    prose = ["reply"] if pair.text and _core.is_blank(pair.sql or "") else []
    marks = [name for name in ("accept", "nlsql_audit") if cells[name]]
    return {column: cells.get(column, "") for column in (*LABEL_COLUMNS, *marks, *prose)}


def column_name(name: str, judging: Judging) -> str:
    """The header for one of our columns. It gives way where a team's word for another is the same,
    as `result` may be for the verdict."""
    key = _core.column_key
    taken = {key(theirs) for ours, theirs in pairs(judging.columns) if ours != name}
    return f"gate {name}" if key(name) in taken else name


def write_unlabelled(path: Path, queue: Iterable[Pair], judging: Judging) -> None:
    """Writes the pairs for a reviewer. It replaces only an earlier such file that is untouched."""
    refuse_to_lose_work(path, judging)
    rows = [row for pairs in decisions_in(queue) for row in _rows_for(pairs, judging)]
    used = {name for row in rows for name, cell in row.items() if cell}
    used |= {"accept"} if "would_accept" in used else set()
    kept = (name for name in _QUEUE_COLUMNS if name in used or name not in _ONLY_IF_USED)
    names = {name: column_name(name, judging) for name in kept}
    cells: list[Row] = [{header: row[name] for name, header in names.items()} for row in rows]
    Sheet(list(names.values()), cells).write(path)


def _rows_for(alike: Sequence[Pair], judging: Judging) -> list[Row]:
    """Where a label carries over, one row stands for all the pairs that have its result."""
    first, *others = map(queue_row, alike)
    if others and judging.carry_over:
        answers = "\n\n".join(row["sql"] or row["candidate_id"] for row in others)
        return [first | {"same_result": f"Your verdict also holds for:\n\n{answers}"}]
    return [first, *(row | {"same_result": _AS_ABOVE} for row in others)]


def _completed(sheet: Sheet, judging: Judging) -> Sheet:
    """With what a reviewer's short cuts stand for: a yes under `accept`, and a row left blank."""
    accept, offer, same = (
        column_name(name, judging) for name in ("accept", "would_accept", "same_result")
    )

    def approved(row: Row) -> Row:
        offered, given = row.get(offer, ""), row.get(accept, "").strip().lower()
        is_approval = offered and given in (*_YES, offered)
        if is_approval and row.get("verdict", "").strip() in ("", "allowed"):
            return {**row, "verdict": "allowed", accept: offered}
        return row

    def place(row: Row) -> tuple[str | None, ...]:
        return row.get("question_id"), row.get("seen"), row.get(column_name("why", judging))

    rows = list(map(approved, sheet.rows))
    leaders: dict[object, list[Row]] = {}
    for row in (row for row in rows if row.get(same) != _AS_ABOVE):
        leaders.setdefault(place(row), []).append(row)

    def followed(row: Row) -> Row:
        found = leaders.get(place(row), [])
        if row.get(same) != _AS_ABOVE or row.get("verdict", "").strip() or len(found) != 1:
            return row
        return {name: found[0][name] for name in _REVIEWERS_OWN if name in found[0]} | dict(row)

    return Sheet(sheet.columns, list(map(followed, rows)))


def refuse_to_lose_work(path: Path, judging: Judging) -> None:
    """Raises `InputError` unless the pairs to label may be written to `path`."""
    _refuse_workbook(path)
    if path.is_file() and path.stat().st_size:
        names = {name: column_name(name, judging) for name in _QUEUE_COLUMNS}
        try:
            earlier = Sheet.read(path, judging)
            filled = [names[name] for name in _REVIEWERS_OWN]
            unused = {names[name] for name in _ONLY_IF_USED}.difference(earlier.columns)
            ours = [header for header in names.values() if header not in unused]
            is_untouched = earlier.columns == ours and not any(
                row.get(column, "").strip() for row in earlier.rows for column in filled
            )
        except InputError:
            is_untouched = False
        if not is_untouched:
            cause = (
                "holds work that would be lost; merge it with nlsql label --merge, and remove it"
            )
            raise InputError("output_exists", cause, file=path)


@contextmanager
def updating(path: Path, judging: Judging, *, adding: Sequence[Path] = ()) -> Iterator[Sheet]:
    """The sheet at `path`, which is saved after the block. Other updates wait until then.

    The labels in the files that the block will be `adding` must agree with it.
    """
    check_updatable(path)
    with locked(path):
        if adding:
            _core.check_labels([path, *adding] if path.exists() else adding, judging.vocabulary())
        sheet = _read_to_update(path, judging)
        yield sheet
        sheet.write(path)


def _read_to_update(path: Path, judging: Judging) -> Sheet:
    """An absent file is an empty sheet. A file that saving would reformat is copied first."""
    if not path.exists():
        return Sheet()
    sheet = Sheet.read(path, judging)
    try:
        original = path.read_bytes()
    except OSError as error:
        raise InputError.unreadable(path, error) from error
    if _unmarked(original) != _unmarked(sheet.to_bytes()):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        with replacing(next(name for name in names if not name.exists())) as file:
            file.write(original)
    return sheet


def _unmarked(content: bytes) -> bytes:
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip()


def check_updatable(path: Path) -> None:
    """Raises `InputError` unless labels can be added to `path`. Reading a pipe would never end."""
    _refuse_workbook(path)
    if path.exists() and not path.is_file():
        raise InputError("invalid_option", "labels can be added only to a regular file", file=path)


def _refuse_workbook(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zst"):
        raise InputError("invalid_option", "labels are written as CSV; name a .csv file", file=path)


def merge_labels(
    files: StrPath | Sequence[StrPath], out: StrPath, judging: Judging | None = None
) -> int:
    """Adds every row and column of `files` to the CSV `out`, and returns how many rows are new.

    A row that `out` already has, cell for cell, is not repeated. Labels that disagree raise
    `InputError`, and nothing is written.
    """
    judging, paths = judging or Judging(), as_paths(files)
    with updating(Path(out), judging, adding=paths) as sheet:
        before = len(sheet.rows)
        for path in paths:
            sheet.extend(_completed(Sheet.read(path, judging), judging))
    return len(sheet.rows) - before
