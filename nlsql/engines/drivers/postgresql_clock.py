"""How PostgreSQL reads the clock. It has no setting that stops it, so the SQL is changed."""

import re

from nlsql.engines.pinning import ClockSyntax, Edit, Tokens

_MOMENT = "CAST('{moment}+00' AS timestamptz)"
_TODAY = f"CAST({_MOMENT} AS date)"
_SPECIAL = {
    "'now'": _MOMENT,
    "'today'": _TODAY,
    "'tomorrow'": f"({_TODAY} + 1)",
    "'yesterday'": f"({_TODAY} - 1)",
}
# The server also reads such texts as `'today 10:00'` and `'now()'` as times.
_MAY_BE_SPECIAL = re.compile(
    r"(e|\$\w*\$)?[^a-z]*(now|today|tomorrow|yesterday)([^a-z]|[ap]m|utc|allballs|z|\$\w*\$)*"
)
_TYPE = r"(?:date|time(?:stamp)?(?:tz)?(?: \( \d \))?(?: with(?:out)? time zone)?)"
_CAST_AFTER = re.compile(rf"(?:\) )*(?::: (?:text|varchar) (?:\) )*)?:: {_TYPE} |as {_TYPE} \)")
_TYPE_BEFORE = re.compile(rf"(?<!\S){_TYPE}$")
_LONGEST_TYPE = 10


def _other(tokens: Tokens, at: int) -> Edit | None:
    if tokens[at].strip('"') == "age":
        return _age(tokens, at)
    return _special(tokens, at) if _MAY_BE_SPECIAL.fullmatch(tokens[at]) else None


def _age(tokens: Tokens, at: int) -> Edit | None:
    """`age(t)` is the time from `t` to the start of today."""
    closer = tokens.partners.get(at + 1)
    if closer is None or tokens[at + 1] != "(" or at + 1 in tokens.with_commas:
        return None
    is_another = tokens[at - 1] == "." and tokens[at - 2] != "pg_catalog"
    is_alias = tokens[at - 1] in ("as", ")") and tokens.clauses[at] == "from"
    is_table = tokens[closer + 1] == "as" and tokens[closer + 2] == "("  # `WITH age(n) AS (…)`
    is_of_transaction = tokens[closer - 1].endswith(("xid", "xmin", "xmax"))
    is_ambiguous = closer == at + 3 and tokens[at + 2][0] == "'"  # So it fails, as it must.
    if is_another or is_alias or is_table or is_of_transaction or is_ambiguous:
        return None
    return Edit(at, at + 1, f"age({_TODAY}, " if tokens[at] == "age" else None)


def _special(tokens: Tokens, at: int) -> Edit | None:
    """Only a text that is plainly cast to a date or a time is known to be no mere word."""
    if tokens[at][0] not in "'$" and not tokens[at].startswith("e'"):
        return None
    value = _SPECIAL.get(tokens[at].replace(" ", ""))
    before = " ".join(tokens.words[max(0, at - _LONGEST_TYPE) : at])
    after = " ".join(tokens.words[at + 1 : at + _LONGEST_TYPE]) + " "
    if value and (named := _TYPE_BEFORE.search(before)):
        return Edit(at - len(named[0].split()), at, f"CAST({value} AS {named[0]})")
    is_converted = before.endswith("date (") and tokens[at - 2] == "date" and after[0] == ")"
    # A bracket after the text may close a call, as in `f('now')::date`.
    is_cast = _CAST_AFTER.match(after) and (after[0] != ")" or not tokens[at - 2].isidentifier())
    if is_cast or is_converted:
        return Edit(at, at, value)
    is_whole_item = tokens[at - 1] in ("select", ",") and tokens[at + 1] in ("", ",", "as", "from")
    is_shown = is_whole_item and tokens.clauses[at] == "select" and at in tokens.outermost
    return None if is_shown and not tokens.has_set_operation else Edit(at, at, None)


CLOCK = ClockSyntax(
    dialect="postgresql",
    keywords={
        "current_date": _TODAY,
        "current_time": f"CAST({_MOMENT} AS timetz{{precision}})",
        "current_timestamp": f"CAST({_MOMENT} AS timestamptz{{precision}})",
        "localtime": f"CAST({_MOMENT} AS time{{precision}})",
        "localtimestamp": f"CAST({_MOMENT} AS timestamp{{precision}})",
    },
    calls={
        "now": _MOMENT,
        "clock_timestamp": _MOMENT,
        "statement_timestamp": _MOMENT,
        "transaction_timestamp": _MOMENT,
        "timeofday": f"to_char({_MOMENT}, 'Dy Mon DD HH24:MI:SS.US YYYY TZ')",
    },
    schemas=["pg_catalog"],
    named='(SELECT {value} AS "{name}")',
    other_words=["age", "today", "tomorrow", "yesterday"],
    other=_other,
)
