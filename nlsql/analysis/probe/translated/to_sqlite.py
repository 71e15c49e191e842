"""Another engine's SQL as SQLite's. It only steers the search, so a slip accuses nobody."""

import re
from collections.abc import Callable

from sqlglot import ErrorLevel, exp, parse_one

from nlsql.analysis.probe.translated.source import Resolved, Source, UntranslatableError
from nlsql.sql.edit import UnfitError, parse

_PARTS = {"YEAR": "%Y", "MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M", "SECOND": "%S"}
_PARTS |= {"DOW": "%w", "DOY": "%j", "WEEK": "%V", "EPOCH": "%s"}
_NUMBERS = {unit: f"CAST(STRFTIME('{code}', :a) AS INTEGER)" for unit, code in _PARTS.items()}
_NUMBERS["QUARTER"] = f"(({_NUMBERS['MONTH']} + 2) / 3)"
_STARTS = {
    "YEAR": "DATE(:a, 'start of year')",
    "QUARTER": f"DATE(:a, 'start of year', ({_NUMBERS['QUARTER']} * 3 - 3) || ' months')",
    "MONTH": "DATE(:a, 'start of month')",
    "WEEK": "DATE(:a, '-6 days', 'weekday 1')",
    "DAY": "DATE(:a)",
    "HOUR": "STRFTIME('%Y-%m-%d %H:00:00', :a)",
}
_STEPS = {unit: (1, unit) for unit in ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")}
_STEPS |= {"WEEK": (7, "DAY"), "QUARTER": (3, "MONTH")}
_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def translate_query(query: Resolved, source: Source) -> str:
    """Its tables get the names that they have in the mirror."""
    original = query.statement.tree
    tree = original.copy()
    twins = {id(own): twin for own, twin in zip(original.walk(), tree.walk(), strict=True)}
    made = {own.alias.casefold() for own in tree.find_all(exp.CTE)}
    for table, relation in query.references:
        twin, name = twins[id(table)], source.name_of(relation)
        if not table.alias and name != table.name:
            twin.set("alias", exp.TableAlias(this=table.this.copy()))
        twin.set("this", exp.to_identifier(name, quoted=True))
        # To SQLite, a WITH query that reads the table of its own name is recursive.
        twin.set("db", exp.to_identifier("main") if name.casefold() in made else None)
        twin.set("catalog", None)
        twin.set("only", None)
    return _printed(tree, source.engine.dialect)


def translate_expressions(sql: str, dialect: str) -> str:
    try:
        tree = parse(f"SELECT {sql}", dialect).tree.copy()
    except UnfitError:
        raise UntranslatableError("it cannot be parsed") from None
    return _printed(tree, dialect).removeprefix("SELECT ")


def _printed(tree: exp.Expr, dialect: str) -> str:
    try:
        for column in tree.find_all(exp.Column):
            column.set("db", None)
            column.set("catalog", None)
        for node in reversed(list(tree.bfs())):
            change = _CHANGES.get(type(node))
            if change and (new := change(node, dialect)):
                node.replace(new)
        return tree.sql("sqlite", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE)
    except Exception as error:  # On odd SQL, sqlglot raises more than its own errors.
        raise UntranslatableError(str(error).partition("\n")[0]) from None


def _filled(template: str | None, a: exp.Expr, b: exp.Expr | None = None) -> exp.Expr | None:
    if template is None:
        return None
    [expression] = parse_one(f"SELECT {template}", "sqlite").expressions
    return exp.replace_placeholders(expression, a=a, b=b)


def _template(text: str) -> Callable[[exp.Expr, str], exp.Expr | None]:
    return lambda node, _: _filled(text, node.this, node.args.get("expression"))


def _cast(node: exp.Expr, _: str) -> exp.Expr | None:
    target: exp.DataType = node.args["to"]
    if target.is_type("date"):
        return node.this if node.this.is_string else _filled("DATE(:a)", node.this)
    is_known = target.is_type(*exp.DataType.NUMERIC_TYPES, *exp.DataType.TEXT_TYPES)
    # SQLite would make a number of a time, an enum or anything else that it does not know.
    if not is_known or (node.this.is_string and target.is_type(*exp.DataType.TEXT_TYPES)):
        return exp.paren(node.this) if isinstance(node.this, exp.Binary) else node.this
    return None


def _shifted(node: exp.Expr, _: str) -> exp.Expr | None:
    """A date plus or minus an interval."""
    step = node.expression
    amount, unit = (step.this, step.text("unit")) if isinstance(step, exp.Interval) else (step, "")
    times, unit = _STEPS.get((unit or node.text("unit")).upper().removesuffix("S"), (0, ""))
    if not times or not re.fullmatch(r"-?\d+", amount.name) or isinstance(amount, exp.Column):
        return None
    sign = -1 if isinstance(node, exp.Sub | exp.DateSub) else 1
    moved = f"DATETIME(:a, '{sign * times * int(amount.name)} {unit}')"
    # A midnight is written as a date, so that it equals one.
    return _filled(f"REPLACE({moved}, ' 00:00:00', '')", node.this)


def _any_as_in(node: exp.Expr, _: str) -> exp.Expr | None:
    """PostgreSQL prints the IN of a view or a check as `= ANY (ARRAY[…])`."""
    kind = exp.Any if isinstance(node, exp.EQ) else exp.All
    test = node.expression
    # sqlglot reads ALL of an array as a call.
    is_call = isinstance(test, exp.Anonymous) and test.name.lower() == kind.key
    if not (is_call or isinstance(test, kind)):
        return None
    among = test.expressions[0] if is_call else test.this
    while isinstance(among, exp.Paren):
        among = among.this
    if isinstance(among, exp.Array):
        found = exp.In(this=node.this, expressions=among.expressions)
    else:
        found = exp.In(this=node.this, query=exp.Subquery(this=among.unnest()))
    return found if kind is exp.Any else exp.paren(exp.not_(found))


def _like(node: exp.Expr, dialect: str) -> exp.Expr | None:
    """SQLite's LIKE ignores case, as only MySQL's does."""
    pattern = node.expression
    is_plain = pattern.is_string and "\\" not in pattern.name
    if dialect == "mysql" or not is_plain or isinstance(node.parent, exp.Escape):
        return None
    glob = exp.Glob(this=node.this, expression=exp.Literal.string(pattern.name.translate(_GLOB)))
    return exp.paren(exp.not_(glob)) if node.args.get("negate") else glob


def _start(node: exp.Expr, _: str) -> exp.Expr | None:
    return _filled(_STARTS.get(node.text("unit").upper()), node.this)


def _iso_date(node: exp.Expr, _: str) -> exp.Expr | None:
    return _filled("DATE(:a)", node.this) if node.text("format") == "%Y-%m-%d" else None


def _days_between(node: exp.Expr, _: str) -> exp.Expr | None:
    days = "CAST(JULIANDAY(DATE(:a)) - JULIANDAY(DATE(:b)) AS INTEGER)"
    is_in_days = node.text("unit").upper() in ("", "DAY")
    return _filled(days, node.this, node.expression) if is_in_days else None


_CHANGES: dict[type[exp.Expr], Callable[[exp.Expr, str], exp.Expr | None]] = {
    exp.Extract: lambda node, _: _filled(_NUMBERS.get(node.name.upper()), node.expression),
    exp.Year: _template(_NUMBERS["YEAR"]),
    exp.Quarter: _template(_NUMBERS["QUARTER"]),
    exp.Month: _template(_NUMBERS["MONTH"]),
    exp.Day: _template(_NUMBERS["DAY"]),
    exp.Hour: _template(_NUMBERS["HOUR"]),
    exp.Left: _template("SUBSTR(:a, 1, :b)"),
    exp.Right: _template("SUBSTR(:a, -(:b))"),
    exp.TsOrDsToTimestamp: _template("DATETIME(:a)"),
    exp.UnixToTime: _template("DATETIME(:a, 'unixepoch')"),
    exp.StrToDate: _iso_date,
    exp.DateDiff: _days_between,
    exp.Like: _like,
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc), _start),
    **dict.fromkeys((exp.Add, exp.Sub, exp.DateAdd, exp.DateSub), _shifted),
    **dict.fromkeys((exp.EQ, exp.NEQ), _any_as_in),
}
"""Where sqlglot writes what SQLite lacks, or reads in another way."""
