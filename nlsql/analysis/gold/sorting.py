"""Gold whose LIMIT keeps rows by accident, and the edits that show what a sorting decides."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.gold.findings import Exhibit, Row, are_close, contrast, exhibit, rows_of
from nlsql.analysis.gold.inquiry import Asking, Doubt, GoldQuery, Inquiry
from nlsql.snapshot.model import Answer
from nlsql.sql.clauses import Resolver, is_aggregate, references, without_nulls
from nlsql.sql.edit import NESTING, Splice, Statement, UnfitError, parse

_CUTS = {TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH}
_ROWS_PAST_CUT = 1000


class _Listing(NamedTuple):
    """A query's rows up to its cut and beyond, each followed by those sort keys that it lacks."""

    answer: Answer
    rows: Sequence[Row]
    width: int
    """The number of the query's own columns."""
    keys: Sequence[int]
    """The column of each sort key."""
    kept: range
    """The positions of the rows that the query returns."""

    def key(self, row: Row) -> list[object]:
        return [row[at] for at in self.keys]

    def exhibit(self, label: str, rows: Sequence[Row]) -> Exhibit:
        is_partial = len(rows_of(self.answer).values()) >= self.kept.stop + _ROWS_PAST_CUT
        if is_partial and rows[-1] is self.rows[-1]:
            label += " (there may be more)"
        # Only a few are shown, so one of each output comes first.
        firsts = _first_positions(rows, self.width)
        order = sorted(range(len(rows)), key=lambda at: at not in firsts)
        return exhibit(self.answer, label, [rows[at] for at in order])


def tie_at_limit(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        options = query.args["limit"].args.get("limit_options")
        if not (options and options.args.get("with_ties")) and not _inherits_order(query):
            yield _tie(gold, query)


def null_sort_key(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        if isinstance(query, exp.Select) and _sort_keys(query):
            yield _null_key(gold, query)


def _cut_queries(statement: Statement) -> list[exp.Query]:
    return [query for query in _queries_in(statement) if query.args.get("limit")]


def _inherits_order(query: exp.Query) -> bool:
    return not (_sort_keys(query) or query.args.get("group")) and reads_sorted_rows(query)


def reads_sorted_rows(query: exp.Query) -> bool:
    """Engines keep the order of a lone subquery's rows, though they do not promise to."""
    source = query.args.get("from_")
    if not source or query.args.get("joins"):
        return False
    ctes = {cte.alias.casefold(): cte.this for cte in query.root().find_all(exp.CTE)}
    return bool(_sort_keys(ctes.get(source.this.name.casefold(), source.this).unnest()))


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
    fault = "cuts through a tie" if _sort_keys(query) else "has no ORDER BY"
    return Doubt(f"{limit} {fault}, so other rows are as right.", exhibits)


def _tied_rows(listing: _Listing) -> Sequence[Row]:
    """The rows that share the key at either end of the cut, if their outputs are not all one."""
    rows = listing.rows
    for edge in (listing.kept.stop, listing.kept.start):
        if 0 < edge < len(rows) and (key := listing.key(rows[edge])) == listing.key(rows[edge - 1]):
            tied = [row for row in rows if listing.key(row) == key]
            if any(row[: listing.width] != tied[0][: listing.width] for row in tied):
                return tied
    return []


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
        if not listing.kept.start and len(listing.rows) <= listing.kept.stop:
            return None  # The limit leaves no row out, so the key picks none.
        first = listing.rows[: listing.kept.stop]
        if not (unknown := [row for row in first if listing.key(row)[0] is None]):
            return None  # The filter has changed something else, such as a window or a sum.
        exhibits.append(exhibit(listing.answer, "Sorted by a NULL", unknown))
    elif _filter_reaches_other_rows(select):
        raise UnfitError
    both = contrast(gold.answer, after, ("The gold", "Without those rows"))
    exhibits += both[1:] if exhibits and select is statement.tree else both
    key = statement.text(_sort_keys(select)[0])
    return Doubt(f"Rows whose sort key ({key}) is NULL decide what LIMIT keeps.", exhibits)


def _filter_reaches_other_rows(select: exp.Select) -> bool:
    """Whether a filter on the first sort key may change what the rows that it keeps return."""
    key, group = _sort_keys(select)[0], select.args.get("group")
    drops_whole_groups = is_aggregate(key) or (group and key in group.expressions)
    is_grouped = group or any(map(is_aggregate, select.selects))
    return bool(select.find(exp.Window) or (is_grouped and not drops_whole_groups))


def _sort_keys(query: exp.Expr) -> list[exp.Expr]:
    order = query.args.get("order")
    return [ordered.this for ordered in order.expressions] if order else []


def _queries_in(statement: Statement) -> list[exp.Query]:
    """Outermost first. An edit of keys or filters leaves each at its position in this list."""
    return list(statement.tree.find_all(exp.Query, bfs=False))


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
    position = next(at for at, other in enumerate(_queries_in(gold.statement)) if other is query)
    query = _queries_in(statement)[position]
    direction = directions(statement.dialect)[descending]
    keys = ", ".join(f"{number}{direction}" for number in range(1, width + 1))
    order = parse(f"SELECT 1 ORDER BY {keys}", statement.dialect).tree.args["order"].copy()
    if old := query.args.get("order"):
        order.set("expressions", [*old.copy().expressions, *order.expressions])
    text = f", {keys}" if old else f" ORDER BY {keys}"
    for at in _sorting_ends(statement):
        end = statement.tokens[at - 1].end + 1
        with suppress(UnfitError):  # It is another query's.
            return statement.with_clause(query, "order", order, Splice(end, end, text)).sql
    raise UnfitError


def _sorting_ends(statement: Statement) -> Iterator[int]:
    """The position of each token that may follow a query's last sort key."""
    depth, sorting = 0, set[int]()
    for at, token in enumerate(statement.tokens):
        kind = token.token_type
        if kind in _CUTS or (depth in sorting and kind in (TokenType.R_PAREN, TokenType.SEMICOLON)):
            sorting.discard(depth)
            yield at
        elif kind is TokenType.ORDER_BY:
            sorting.add(depth)
        depth += NESTING.get(kind, 0)
    if sorting:
        yield len(statement.tokens)


def _width(gold: GoldQuery, query: exp.Query) -> Asking[int]:
    if query is gold.statement.tree:
        return len(rows_of(gold.answer).columns or ())
    if not query.is_star:
        return len(query.selects)
    (answer,) = yield [f"{_alone(gold.statement, query).sql} LIMIT 0"]
    return len(rows_of(answer).columns or ())


def _listing_of(gold: GoldQuery, query: exp.Query) -> Asking[_Listing | None]:
    """`None` where the query cannot run alone, as a correlated one cannot, or is no SELECT."""
    try:
        kept = _kept(query)
        width = yield from _width(gold, query)
        keyed, keys = _with_keys(_alone(gold.statement, query), gold.schema, width)
    except UnfitError:
        return None
    (answer,) = yield [f"{keyed.sql} LIMIT {kept.stop + _ROWS_PAST_CUT}"]
    if answer.rows is None:
        return None
    rows = answer.rows.values()
    if query.args.get("distinct"):  # The added keys have parted some equal rows.
        rows = [rows[at] for at in sorted(_first_positions(rows, width))]
    return _Listing(answer, rows, width, keys, kept)


def _first_positions(rows: Sequence[Row], width: int) -> set[int]:
    """Where each distinct output first occurs."""
    return set({repr(row[:width]): at for at, row in reversed(list(enumerate(rows)))}.values())


def _kept(query: exp.Query) -> range:
    def number(clause: exp.Expr | None, default: int) -> int:
        given = clause and (clause.args.get("expression") or clause.args.get("count"))
        if given and not (isinstance(given, exp.Literal) and given.is_int):
            raise UnfitError
        return int(given.name) if given else default

    start = number(query.args.get("offset"), 0)
    return range(start, start + number(query.args.get("limit"), 1))


def _alone(statement: Statement, query: exp.Query) -> Statement:
    """The query as a statement, without its cut, and after the outermost query's WITH."""
    meant, tokens, prefix = query.copy(), statement.tokens, ""
    meant.set("limit", None)
    meant.set("offset", None)
    if (shared := statement.tree.args.get("with_")) and not query.args.get("with_"):
        meant.set("with_", shared.copy())
        prefix = statement.sql[: tokens[statement.outer_keyword(TokenType.SELECT)].start]
    for end in _sorting_ends(statement):
        start, depth = end, 0
        while start and (depth := depth + NESTING.get(tokens[start - 1].token_type, 0)) <= 0:
            start -= 1
        text = statement.sql[tokens[start].start : tokens[end - 1].end + 1]
        with suppress(UnfitError):
            if (alone := parse(prefix + text, statement.dialect)).tree == meant:
                return alone
    raise UnfitError


def _with_keys(alone: Statement, schema: Resolver, width: int) -> tuple[Statement, list[int]]:
    """The statement with its sort keys among its columns, and the column of each."""
    select = alone.tree
    if not isinstance(select, exp.Select):
        raise UnfitError
    outputs = [column.unalias() for column in select.selects]
    columns, added = [], list[str]()
    for key in _sort_keys(select):
        named = (at for node, at in references(select, schema) if node is key)
        at = next(named, outputs.index(key) if key in outputs else None)
        if at is None or select.is_star:
            added.append(alone.text(key if at is None else outputs[at]))
            at = width + len(added) - 1
        columns.append(at)
    if not added:
        return alone, columns
    last = select.selects[-1]
    return alone.swapped([(last, ", ".join([alone.text(last), *added]))]), columns
