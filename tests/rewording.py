"""Mechanical changes to gold queries: mutants, and other ways of saying the same."""

import json
import random
from functools import cache

import sqlglot
from sqlglot import exp

from support import BIRD, DATA

BENCHMARKS = {
    "bird": (BIRD / "dev" / "dev.json", "SQL", BIRD / "databases"),
    "spider": (DATA / "spider" / "dev.json", "query", DATA / "spider" / "databases"),
}


@cache
def golds(benchmark):
    """Each distinct gold query whose database we have, with that database's id."""
    file, field, databases = BENCHMARKS[benchmark]
    pairs = {(q["db_id"], q[field]): None for q in json.loads(file.read_bytes())}
    return [(db_id, sql) for db_id, sql in pairs if (databases / db_id).is_dir()]


def questions(benchmark, changes, size=None):
    """A question for each place in a gold query at which a change applies, tagged with it."""
    chosen = golds(benchmark)
    for db_id, sql in random.Random(0).sample(chosen, size) if size else chosen:
        tree = sqlglot.parse_one(sql, "sqlite")
        seen = {tree.sql("sqlite")}
        for name, (kinds, change) in changes.items():
            for place in range(len(list(tree.find_all(*kinds)))):
                copy = exp.Paren(this=tree.copy())
                node = list(copy.this.find_all(*kinds))[place]
                if (new := change(node)) is not None and new is not node:
                    node.replace(new)
                if (text := copy.this.sql("sqlite")) not in seen:
                    seen.add(text)
                    yield {"db_id": db_id, "gold_sql": sql, "prediction": text, "tags": [name]}


def _as(kinds):
    return tuple(kinds), lambda node: kinds[type(node)](**node.copy().args)


def _other_constant(node):
    if node.is_string:
        return exp.Literal.string(node.name + "x")
    return exp.Literal.number(node.to_py() + 1)


def _drop_condition(node):
    if isinstance(node, exp.Where | exp.Having):
        node.pop()
    elif isinstance(node.parent, exp.And):
        node.parent.replace(node.parent.right if node is node.parent.left else node.parent.left)


def _toggle_distinct(node):
    if isinstance(node, exp.Select):
        node.set("distinct", None if node.args.get("distinct") else exp.Distinct())
    elif isinstance(node.this, exp.Distinct):
        node.set("this", node.this.expressions[0])
    elif not isinstance(node.this, exp.Star):
        node.set("this", exp.Distinct(expressions=[node.this]))


def _toggle_join(node):
    node.set("kind", None)
    node.set("side", None if node.side else "LEFT")


MUTATIONS = {
    "operator": _as(
        {exp.GT: exp.GTE, exp.GTE: exp.GT, exp.LT: exp.LTE, exp.LTE: exp.LT}
        | {exp.EQ: exp.GTE, exp.NEQ: exp.GT, exp.And: exp.Or, exp.Or: exp.And}
    ),
    "constant": ((exp.Literal,), _other_constant),
    "condition": ((exp.Where, exp.Having, exp.Predicate), _drop_condition),
    "distinct": ((exp.Select, exp.Count, exp.Sum, exp.Avg), _toggle_distinct),
    "join": ((exp.Join,), _toggle_join),
    "aggregate": _as({exp.Max: exp.Min, exp.Min: exp.Max, exp.Sum: exp.Avg, exp.Avg: exp.Max}),
}


def _template(kinds, text, applies=lambda node: True):
    """Writes a node again, with its parts in the braces of `text`."""

    def change(node):
        if applies(node):
            parts = {k: v.sql("sqlite") for k, v in node.args.items() if isinstance(v, exp.Expr)}
            return exp.var(text.format(whole=node.sql("sqlite"), **parts))
        return None

    return kinds, change


def _is_inner(select):
    joins = select.args.get("joins") or []
    return joins and not any(join.side or join.args.get("using") for join in joins)


def _reverse_joins(select):
    """CROSS JOIN fixes the order of the loops, and so changes the order of the rows."""
    if _is_inner(select) and not any(column.is_star for column in select.selects):
        joins, source = select.args["joins"], select.args["from_"]
        tables = [source.this, *(join.this for join in joins)][::-1]
        select.where(*(join.args["on"] for join in joins if join.args.get("on")), copy=False)
        source.set("this", tables[0])
        select.set("joins", [exp.Join(this=table, kind="CROSS") for table in tables[1:]])


def _group_in_place_of_distinct(select):
    if select.args.get("distinct") and not select.find(exp.AggFunc, exp.Group, exp.Order, exp.Star):
        select.set("distinct", None)
        select.group_by(*(column.unalias().copy() for column in select.selects), copy=False)


def _break_ties(select):
    if select.args.get("limit"):
        select.order_by("1 DESC", copy=False)


def _number_rows(select):
    """The row that is numbered 1, in the place of LIMIT 1."""
    order, limit = select.args.get("order"), select.args.get("limit")
    is_plain = not select.find(exp.Star, exp.Offset, exp.Alias) and not select.args.get("distinct")
    if (
        order
        and limit
        and limit.expression.name == "1"
        and is_plain
        and select.parent_select is None
    ):
        names = [f"c{at}" for at in range(len(select.selects))]
        inner = select.copy().select(*map(exp.alias_, select.copy().selects, names), append=False)
        inner.set("order", None)
        inner.set("limit", None)
        place = f"ROW_NUMBER() OVER ({order.sql('sqlite')}, {select.selects[0].sql('sqlite')} DESC)"
        inner.select(exp.var(f"{place} AS place"), copy=False)
        return exp.var(f"SELECT {', '.join(names)} FROM ({inner.sql('sqlite')}) WHERE place = 1")
    return None


def _is_whole(node):
    return isinstance(node.parent, exp.Paren) and node.parent.parent is None


def _is_simple(node):
    return not node.find(exp.Distinct, exp.Subquery) and not isinstance(node.parent, exp.Window)


EQUIVALENCES = {
    "mirrored": _template((exp.GT,), "{expression} < {this}"),
    "negated": _template((exp.LT,), "NOT ({this} >= {expression})"),
    "commuted": _template((exp.And,), "({expression}) AND ({this})"),
    "de morgan": _template((exp.Or,), "NOT (NOT ({this}) AND NOT ({expression}))"),
    "between": _template((exp.Between,), "({this} >= {low} AND {this} <= {high})"),
    "squeezed": _template(
        (exp.EQ,), "({this} >= {expression} AND {this} <= {expression})", _is_simple
    ),
    "nested": _template((exp.Query,), "WITH q AS ({whole}) SELECT * FROM q", _is_whole),
    "mean": _template((exp.Avg,), "(TOTAL(({this}) / 3.0) * 3 / COUNT({this}))", _is_simple),
    "float noise": _template(
        (exp.Div,),
        "(({this}) / 7 / ({expression}) * 7)",
        lambda node: isinstance(node.this, exp.Mul) and "REAL" in node.this.this.sql("sqlite")[-6:],
    ),
    "join order": ((exp.Select,), _reverse_joins),
    "grouped": ((exp.Select,), _group_in_place_of_distinct),
    "tie": ((exp.Select,), _break_ties),
    "row number": ((exp.Select,), _number_rows),
}


def _rename_table(table):
    old = table.alias_or_name.lower()
    select = table.parent_select
    for column in select.find_all(exp.Column):
        owner = column.parent_select
        is_shadowed = owner is not select and any(
            other.alias_or_name.lower() == old for other in owner.find_all(exp.Table)
        )
        if column.table.lower() == old and not is_shadowed:
            column.set("table", exp.to_identifier("renamed"))
    table.set("alias", exp.TableAlias(this=exp.to_identifier("renamed")))


def _name_outputs(select):
    if _is_whole(select):
        outputs = enumerate(select.selects)
        named = [o if o.is_star or o.alias else exp.alias_(o, f"output{at}") for at, o in outputs]
        select.set("expressions", named)


def _qualify(select):
    if not select.args.get("joins") and (source := select.args.get("from_")):
        for column in select.selects:
            if isinstance(column, exp.Column) and source.this.alias_or_name:
                column.set("table", exp.to_identifier(source.this.alias_or_name))


def _quote(select):
    for name in select.find_all(exp.Identifier):
        name.set("quoted", True)


def _toggle_inner(join):
    if not join.side and join.args.get("on"):
        join.set("kind", None if join.kind else "INNER")


REWORDINGS = {
    "table alias": ((exp.Table,), _rename_table),
    "column alias": ((exp.Select,), _name_outputs),
    "qualified": ((exp.Select,), _qualify),
    "quoted": ((exp.Select,), _quote),
    "brackets": _template((exp.EQ, exp.GT, exp.LT, exp.Div), "({whole})"),
    "or": _template((exp.Or,), "({expression}) OR ({this})"),
    "inner": ((exp.Join,), _toggle_inner),
}
"""The same query in other words, to which its label must hold."""


def by_keys(db_id, tables):
    """Questions whose two queries are the same only because of the schema's keys."""
    keys = {table["name"].lower(): table["primary_key"] for table in tables}
    for table in tables:
        own, pairs = f'"{table["name"]}"', []
        if key := ", ".join(f'"{column}"' for column in table["primary_key"]):
            pairs += [
                (f"SELECT {key} FROM {own}", f"SELECT DISTINCT {key} FROM {own}"),
                (f"SELECT count(*) FROM {own}", f"SELECT count({key.split(', ')[0]}) FROM {own}"),
                (
                    f"SELECT {key}, 1 FROM {own}",
                    f"SELECT {key}, count(*) FROM {own} GROUP BY {key}",
                ),
            ]
        for link in table["foreign_keys"]:
            parent_key = keys.get(link["table"].lower(), [])
            referred = [name.lower() for name in link["references"] or parent_key]
            if len(parent_key) == 1 and referred == [parent_key[0].lower()]:
                child = f'c."{link["columns"][0]}"'
                joined = f'JOIN "{link["table"]}" p ON p."{parent_key[0]}" = {child}'
                rows = f"SELECT c.* FROM {own} c"
                pairs += [
                    (f"{rows} {joined}", f"{rows} WHERE {child} IS NOT NULL"),
                    (f"{rows} LEFT {joined}", rows),
                ]
        for gold, other in pairs:
            yield {"db_id": db_id, "gold_sql": gold, "prediction": other, "tags": ["keys"]}
