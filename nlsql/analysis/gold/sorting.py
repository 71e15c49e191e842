"""Gold whose LIMIT keeps rows by accident, and the edits that show what a sorting decides."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp

from nlsql.analysis.gold.findings import Exhibit, Row, are_close, contrast, exhibit, rows_of
from nlsql.analysis.gold.inquiry import Asking, Doubt, GoldQuery, Inquiry
from nlsql.snapshot.model import Answer
from nlsql.sql.clauses import is_aggregate, without_nulls
from nlsql.sql.cuts import (
    Cut,
    alone,
    cut_of,
    first_positions,
    may_cut_a_tie,
    sort_keys,
    sorting_ends,
)
from nlsql.sql.edit import Splice, Statement, UnfitError, parse

_ROWS_PAST_CUT = 1000


class _Listing(NamedTuple):
    """A query's rows up to its cut and beyond, each followed by those sort keys that it lacks."""

    answer: Answer
    rows: Sequence[Row]
    cut: Cut

    def exhibit(self, label: str, rows: Sequence[Row]) -> Exhibit:
        is_partial = len(rows_of(self.answer).values()) >= self.cut.kept.stop + _ROWS_PAST_CUT
        if is_partial and rows[-1] is self.rows[-1]:
            label += " (there may be more)"
        # Only a few are shown, so one of each output comes first.
        firsts = first_positions(rows, self.cut.width)
        order = sorted(range(len(rows)), key=lambda at: at not in firsts)
        return exhibit(self.answer, label, [rows[at] for at in order])


def tie_at_limit(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        if may_cut_a_tie(query):
            yield _tie(gold, query)


def null_sort_key(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        if isinstance(query, exp.Select) and sort_keys(query):
            yield _null_key(gold, query)


def _cut_queries(statement: Statement) -> list[exp.Query]:
    return [query for query in statement.queries if query.args.get("limit")]


def _tie(gold: GoldQuery, query: exp.Query) -> Inquiry:
    """A tie matters if the whole gold gives two results when it is broken in two ways."""
    statement = gold.statement
    up, down = yield [
        (yield from with_ties_broken(gold, query, statement)),
        (yield from with_ties_broken(gold, query, statement, descending=True)),
    ]
    has_moved = not are_close(up, down)
    # From the very middle of a tie, both ways keep the same rows.
    may_hide_a_tie = query is statement.tree and query.args.get("offset")
    if not has_moved and not may_hide_a_tie:
        return None
    listing = yield from _listing_of(gold, query)
    tied = _tied_rows(listing) if listing else []
    if not has_moved and not tied:
        return None

    exhibits = [listing.exhibit("The tied rows", tied)] if listing and tied else []
    if has_moved and not (tied and query is statement.tree):
        exhibits += contrast(up, down, ("With the tie broken one way", "And the other way"))
    limit = "LIMIT" if query is statement.tree else "A subquery's LIMIT"
    fault = "cuts through a tie" if sort_keys(query) else "has no ORDER BY"
    return Doubt(f"{limit} {fault}, so other rows are as right.", exhibits)


def _tied_rows(listing: _Listing) -> Sequence[Row]:
    """The rows that share the key at either end of the cut, if their outputs are not all one."""
    ties = listing.cut.ties(listing.rows)
    return [listing.rows[at] for at in ties[-1]] if ties else []


def _null_key(gold: GoldQuery, select: exp.Select) -> Inquiry:
    statement = gold.statement
    if (filtered := without_nulls(statement, select, gold.schema)) is statement:
        return None
    # A filter can change the plan, and so the winner of a tie, with no NULL in sight.
    before, after = yield [
        (yield from with_ties_broken(gold, select, statement)),
        (yield from with_ties_broken(gold, select, filtered)),
    ]
    if are_close(before, after):
        return None
    exhibits = []
    if listing := (yield from _listing_of(gold, select)):
        if not listing.cut.kept.start and len(listing.rows) <= listing.cut.kept.stop:
            return None  # The limit leaves no row out, so the key picks none.
        first = listing.rows[: listing.cut.kept.stop]
        if not (unknown := [row for row in first if listing.cut.key(row)[0] is None]):
            return None  # The filter has changed something else, such as a window or a sum.
        exhibits.append(exhibit(listing.answer, "Sorted by a NULL", unknown))
    elif _filter_reaches_other_rows(select):
        raise UnfitError
    both = contrast(gold.answer, after, ("The gold", "Without those rows"))
    exhibits += both[1:] if exhibits and select is statement.tree else both
    key = statement.text(sort_keys(select)[0])
    return Doubt(f"Rows whose sort key ({key}) is NULL decide what LIMIT keeps.", exhibits)


def _filter_reaches_other_rows(select: exp.Select) -> bool:
    """Whether a filter on the first sort key may change what the rows that it keeps return."""
    key, group = sort_keys(select)[0], select.args.get("group")
    drops_whole_groups = is_aggregate(key) or (group and key in group.expressions)
    is_grouped = group or any(map(is_aggregate, select.selects))
    return bool(select.find(exp.Window) or (is_grouped and not drops_whole_groups))


def directions(dialect: str) -> tuple[str, str]:
    """What follows a sort key, for one order and for its exact reverse."""
    # Unlike the others, these put NULL last both ways.
    return "", " DESC NULLS FIRST" if dialect in ("duckdb", "trino", "clickhouse") else " DESC"


def with_ties_broken(
    gold: GoldQuery, query: exp.Query, statement: Statement, *, descending: bool = False
) -> Asking[str]:
    """`statement`, where `query` also sorts by all its columns, so that no plan can change it.

    `query` is a part of the gold, and `statement` is the gold or an edit of it.
    """
    width = yield from _width(gold, query)
    position = next(at for at, other in enumerate(gold.statement.queries) if other is query)
    query = statement.queries[position]
    direction = directions(statement.dialect)[descending]
    keys = ", ".join(f"{number}{direction}" for number in range(1, width + 1))
    order = parse(f"SELECT 1 ORDER BY {keys}", statement.dialect).tree.args["order"].copy()
    if old := query.args.get("order"):
        order.set("expressions", [*old.copy().expressions, *order.expressions])
    text = f", {keys}" if old else f" ORDER BY {keys}"
    for at in sorting_ends(statement):
        end = statement.tokens[at - 1].end + 1
        with suppress(UnfitError):  # It is another query's.
            return statement.with_clause(query, "order", order, Splice(end, end, text)).sql
    raise UnfitError


def _width(gold: GoldQuery, query: exp.Query) -> Asking[int]:
    if query is gold.statement.tree:
        return len(rows_of(gold.answer).columns or ())
    if not query.is_star:
        return len(query.selects)
    (answer,) = yield [f"{alone(gold.statement, query).sql} LIMIT 0"]
    return len(rows_of(answer).columns or ())


def _listing_of(gold: GoldQuery, query: exp.Query) -> Asking[_Listing | None]:
    """`None` where the query cannot run alone, as a correlated one cannot."""
    try:
        cut = cut_of(gold.statement, query, gold.schema, (yield from _width(gold, query)))
    except UnfitError:
        return None
    (answer,) = yield [cut.sql(_ROWS_PAST_CUT)]
    return _Listing(answer, cut.listed(answer.rows.values()), cut) if answer.rows else None
