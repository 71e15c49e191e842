"""Gold whose LIMIT keeps rows by accident: one of a tie, or one with no sort key."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from nlsql.analysis.gold.exhibits import are_close, contrast, exhibit, exhibit_beside
from nlsql.analysis.gold.findings import Row
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Inquiry
from nlsql.analysis.gold.sorting import Listing, listing_of, queries_in, sort_keys, with_ties_broken
from nlsql.sql.clauses import is_aggregate, without_nulls
from nlsql.sql.edit import Statement, UnfitError


def tie_at_limit(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        options = query.args["limit"].args.get("limit_options")
        if not (options and options.args.get("with_ties")) and not _inherits_order(query):
            yield _tie(gold, query)


def null_sort_key(gold: GoldQuery) -> Iterator[Inquiry]:
    for query in _cut_queries(gold.statement):
        if isinstance(query, exp.Select) and sort_keys(query):
            yield _null_key(gold, query)


def _cut_queries(statement: Statement) -> list[exp.Query]:
    return [query for query in queries_in(statement) if query.args.get("limit")]


def _inherits_order(query: exp.Query) -> bool:
    """Engines keep the order of a lone subquery's rows, though they do not promise to."""
    source = query.args.get("from_")
    if sort_keys(query) or not source or query.args.get("joins") or query.args.get("group"):
        return False
    ctes = {cte.alias.casefold(): cte.this for cte in query.root().find_all(exp.CTE)}
    return bool(sort_keys(ctes.get(source.this.name.casefold(), source.this).unnest()))


def _tie(gold: GoldQuery, query: exp.Query) -> Inquiry:
    """A tie matters if the whole gold gives two results when it is broken in two ways."""
    statement = gold.statement
    up, down = yield [
        (yield from with_ties_broken(gold, query, statement)),
        (yield from with_ties_broken(gold, query, statement, descending=True)),
    ]
    has_moved = not are_close(up, down)
    # From the very middle of a tie, both ways keep the same rows.
    may_hide = query is statement.tree and query.args.get("offset")
    if not has_moved and not may_hide:
        return None
    listing = yield from listing_of(gold, query)
    tied = _tied_rows(listing) if listing else []
    if not has_moved and not tied:
        return None

    exhibits = [listing.exhibit("The tied rows", tied)] if listing and tied else []
    if has_moved and not (tied and query is statement.tree):
        exhibits += contrast(up, down, ("With the tie broken one way", "And the other way"))
    limit = "LIMIT" if query is statement.tree else "A subquery's LIMIT"
    if not sort_keys(query):
        return Doubt(f"{limit} has no ORDER BY, so other rows are as right.", exhibits)
    return Doubt(f"{limit} cuts through a tie, so other rows are as right.", exhibits)


def _tied_rows(listing: Listing) -> Sequence[Row]:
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
    if listing := (yield from listing_of(gold, select)):
        if not listing.kept.start and len(listing.rows) <= listing.kept.stop:
            return None  # The limit leaves no row out, so the key picks none.
        first = listing.rows[: listing.kept.stop]
        if not (unknown := [row for row in first if listing.key(row)[0] is None]):
            return None  # The filter has changed something else, such as a window or a sum.
        exhibits.append(exhibit(listing.answer, "Sorted by a NULL", unknown))
    elif _filter_reaches_other_rows(select):
        raise UnfitError
    if not (exhibits and select is statement.tree):
        exhibits.append(exhibit_beside(gold.answer, after, "The gold"))
    exhibits.append(exhibit_beside(after, gold.answer, "Without those rows"))
    key = statement.text(sort_keys(select)[0])
    return Doubt(f"Rows whose sort key ({key}) is NULL decide what LIMIT keeps.", exhibits)


def _filter_reaches_other_rows(select: exp.Select) -> bool:
    """Whether a filter on the first sort key may change what the rows that it keeps return."""
    key, group = sort_keys(select)[0], select.args.get("group")
    drops_whole_groups = is_aggregate(key) or (group and key in group.expressions)
    is_grouped = group or any(map(is_aggregate, select.selects))
    return bool(select.find(exp.Window) or (is_grouped and not drops_whole_groups))
