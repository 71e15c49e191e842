"""Gold whose result depends on the order in which the engine happens to meet the rows.

Each check writes the gold in ways that an engine is free to run it, and compares their results.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.gold.findings import Exhibit, are_close, contrast
from nlsql.analysis.gold.inquiry import Asking, Doubt, GoldQuery, Inquiry
from nlsql.analysis.gold.scope import (
    Scope,
    function_of,
    is_group_call,
    is_grouped,
    is_window_call,
    output_nodes,
    scope_of,
    selects_in,
)
from nlsql.analysis.gold.sorting import directions
from nlsql.sql.cuts import reads_sorted_rows
from nlsql.sql.edit import Statement, Swap, UnfitError

_BY_POSITION = exp.RowNumber | exp.Ntile | exp.Lag | exp.Lead
_FROM_FRAME = exp.FirstValue | exp.LastValue | exp.NthValue
_LISTS = exp.GroupConcat | exp.ArrayAgg | exp.JSONArrayAgg
_OTHER_LISTS = {"json_agg", "jsonb_agg", "json_group_array", "jsonb_group_array"}
_WHOLE_PARTITION = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


def tie_in_window(gold: GoldQuery) -> Iterator[Inquiry]:
    for select in selects_in(gold.statement):
        if _sensitive_windows(select):
            yield _window_tie(gold, select)


def bare_column(gold: GoldQuery) -> Iterator[Inquiry]:
    # By default the other engines refuse such a column, unless a key determines it.
    if gold.statement.dialect == "sqlite":
        yield from (_bare(gold, own) for own in selects_in(gold.statement) if is_grouped(own))


def unordered_aggregate(gold: GoldQuery) -> Iterator[Inquiry]:
    for select in selects_in(gold.statement):
        for call in output_nodes(select):
            is_list = _is_list(call) and call.find(exp.Column) and not is_window_call(call)
            if is_list and (call.find(exp.Order) or not reads_sorted_rows(select)):
                yield _list_order(gold.statement, call)


def _differing(
    statement: Statement, ways: Sequence[Sequence[Swap]], labels: tuple[str, str]
) -> Asking[list[Exhibit]]:
    """The results of two of the ways that disagree, if any do."""
    first, *others = yield [statement.swapped(swaps).sql for swaps in ways]
    other = next((other for other in others if not are_close(first, other)), None)
    return contrast(first, other, labels) if other else []


def _window_tie(gold: GoldQuery, select: exp.Select) -> Inquiry:
    scope = yield from scope_of(gold, select)
    statement, windows = scope.statement, _sensitive_windows(scope.select)
    # Rows that agree on all that the query reads of them can change places unseen.
    keys = scope.texts(scope.group_keys() if is_grouped(select) else scope.columns())
    if not keys:
        return None
    # All at once, since an engine gives windows with one ORDER BY the same order.
    ways = [
        [(own, _untied(statement, own, [key + way for key in keys])) for own in windows]
        for way in directions(statement.dialect)
    ]
    labels = "With the tie broken one way", "And the other way"
    if not (exhibits := (yield from _differing(statement, ways, labels))):
        return None
    calls = ", ".join(scope.texts([window.this for window in windows]))
    return Doubt(f"Rows tie in the window of {calls}, so another result is as right.", exhibits)


def _sensitive_windows(select: exp.Select) -> list[exp.Window]:
    """RANK, and a sum over a RANGE, are not among them: they treat tied rows alike."""

    def is_sensitive(window: exp.Window) -> bool:
        function, frame = function_of(window), _clause(window, "spec")
        if not _clause(window, "order") and reads_sorted_rows(select):
            return False
        if isinstance(function, exp.Rank | exp.DenseRank | exp.PercentRank | exp.CumeDist):
            return False
        is_positional = isinstance(function, _BY_POSITION | _FROM_FRAME) or _is_list(function)
        return is_positional or (_counts_rows(frame) and not _is_unbounded(frame))

    return [n for n in output_nodes(select) if isinstance(n, exp.Window) and is_sensitive(n)]


def _untied(statement: Statement, window: exp.Window, tiebreak: Sequence[str]) -> str:
    """The window with more sort keys, and with the frames that it had."""
    function, call = function_of(window), statement.text(window.this)
    order, frame = _clause(window, "order"), _clause(window, "spec")
    partition = [statement.text(key) for key in _clause(window, "partition_by") or ()]
    sorting = order.expressions if order else []
    keys = [_sort_key(statement, ordered) for ordered in sorting]
    framing = frame.sql(statement.dialect) if frame else ""

    def over(keys: Sequence[str], framing: str = "") -> str:
        parts = f"PARTITION BY {', '.join(partition)} " if partition else ""
        return f"OVER ({parts}ORDER BY {', '.join(keys)} {framing})"

    # Any other frame takes in the rows that tie with the current one, and now none will.
    if not (isinstance(function, _BY_POSITION) or _counts_rows(frame) or _is_unbounded(frame)):
        if not frame and not order:
            framing = _WHOLE_PARTITION
        elif not frame and isinstance(window.this, exp.LastValue):
            call, keys = f"FIRST_VALUE({statement.text(function.this)})", []
            partition += [statement.text(ordered.this) for ordered in sorting]
        elif not frame and isinstance(window.this, exp.NthValue):
            is_reached = f"COUNT(*) {over(keys)} >= {statement.operand(function.args['offset'])}"
            value = f"{call} {over([*keys, *tiebreak], _WHOLE_PARTITION)}"
            return f"CASE WHEN {is_reached} THEN {value} END"
        elif frame or not isinstance(window.this, exp.FirstValue):
            raise UnfitError
    return f"{call} {over([*keys, *tiebreak], framing)}"


def _sort_key(statement: Statement, ordered: exp.Expr) -> str:
    """sqlglot prints only the direction; the key stays as it was written."""
    shell = ordered.copy()
    shell.set("this", exp.Var(this=statement.text(ordered.this)))
    return shell.sql(statement.dialect)


def _clause(window: exp.Expr, key: str) -> Any:
    """A part of a window, which it may have from the named window that it builds on."""
    select, base = window.find_ancestor(exp.Select), window.text("alias").casefold()
    named = (select and select.args.get("windows")) or ()
    bases = (other for other in named if other.name.casefold() == base and other is not window)
    return window.args.get(key) or next((_clause(other, key) for other in bases), None)


def _counts_rows(frame: exp.Expr | None) -> bool:
    return frame is not None and frame.text("kind").upper() == "ROWS"


def _is_unbounded(frame: exp.Expr | None) -> bool:
    ends = (str(frame and frame.args.get(end)).upper() for end in ("start", "end"))
    return all(end == "UNBOUNDED" for end in ends)


def _bare(gold: GoldQuery, select: exp.Select) -> Inquiry:
    scope = yield from scope_of(gold, select)
    if not (columns := scope.columns()):
        return None
    names, extremes = scope.texts(columns), _extremes(scope)
    ways = [
        _from_first_row(scope, columns, [*lead, *(f"{name} COLLATE BINARY{way}" for name in names)])
        for lead in [[key] for key in extremes] or [[]]
        for way in directions("sqlite")
    ]
    exhibits = yield from _differing(scope.statement, ways, ("From one row", "From another"))
    if not exhibits:
        return None
    message = f"What is neither grouped nor aggregated ({', '.join(names)}) comes from any"
    if len(extremes) == 1:
        return Doubt(f"{message} of the rows that tie for the MIN or MAX.", exhibits, "medium")
    return Doubt(f"{message} one row of its group, and the rows differ.", exhibits)


def _extremes(scope: Scope) -> list[str]:
    """SQLite takes bare columns from a row that has a MIN or MAX. Each key puts those first."""
    keys = []
    for call in output_nodes(scope.select):
        if isinstance(call, exp.Min | exp.Max) and is_group_call(call):
            if isinstance(call.parent, exp.Filter):
                raise UnfitError
            value = call.this.expressions[0] if isinstance(call.this, exp.Distinct) else call.this
            way = " DESC" if isinstance(call, exp.Max) else " NULLS LAST"
            keys.append(scope.statement.text(value) + way)
    return list(dict.fromkeys(keys))


def _from_first_row(scope: Scope, columns: Sequence[exp.Column], keys: Sequence[str]) -> list[Swap]:
    """Unlike a MIN of each column, this keeps NULL, and takes all the columns from one row."""
    swaps: list[Swap] = []
    for column in columns:
        values = f"json_group_array({scope.statement.text(column)} ORDER BY {', '.join(keys)})"
        alias = f" AS {column.this.sql('sqlite')}" if column.parent is scope.select else ""
        swaps.append((column, f"json_extract({values}, '$[0]'){alias}"))
    return swaps


def _is_list(node: exp.Expr) -> bool:
    is_other = isinstance(node, exp.Anonymous) and node.name.casefold() in _OTHER_LISTS
    return is_other or isinstance(node, _LISTS)


def _list_order(statement: Statement, call: exp.Expr) -> Inquiry:
    first, last = statement.span(call)
    tokens, written = statement.tokens[first : last + 1], statement.text(call)
    end = next((t for t in tokens if t.token_type is TokenType.SEPARATOR), tokens[-1])
    cut = end.start - tokens[0].start
    item = call.expressions[0] if isinstance(call, exp.Anonymous) else call.this
    is_sorted = isinstance(item, exp.Order) or bool(call.args.get("order"))
    item = item.this if isinstance(item, exp.Order) else item
    item = item.expressions[0] if isinstance(item, exp.Distinct) else item
    head = f"{written[:cut]}{',' if is_sorted else ' ORDER BY'} {statement.text(item)}"
    ways = [[(call, f"{head}{way} {written[cut:]}")] for way in directions(statement.dialect)]
    if not (exhibits := (yield from _differing(statement, ways, ("In one order", "In another")))):
        return None
    fault = "has a tie in its ORDER BY" if is_sorted else "has no ORDER BY"
    return Doubt(f"{written} {fault}, so another order is as right.", exhibits)
