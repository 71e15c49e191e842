"""The options that several commands share for their gold and their predictions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from nlsql.console.command import PATH, options, repeatable_option

_F = TypeVar("_F", bound=Callable[..., Any])


def _mapping(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, list[str]]:
    mapping: dict[str, list[str]] = {}
    for pair in given:
        ours, _equals, theirs = map(str.strip, pair.partition("="))
        if not (ours and theirs):
            raise click.BadParameter("write OURS=THEIRS, as in sql=output.text.")
        mapping.setdefault(ours, []).append(theirs)
    return mapping


def mapping_option(names: str, whose: str) -> Callable[[_F], _F]:
    text = f"Where {whose} records keep a field, as a dotted path."
    return repeatable_option(names, "OURS=THEIRS", text, callback=_mapping)


field_option = mapping_option("--field fields", "the predictions'")
gold_field_option = mapping_option("--gold-field gold_fields", "the gold's")
block_option = click.option(
    "--block",
    type=click.Choice(["last", "first"]),
    default="last",
    show_default=True,
    help="Which of several queries to extract from a reply.",
)
strata_option = repeatable_option(
    "--by", "FIELD", "A field to stratify by.", default="difficulty, db_id"
)
allow_missing_option = click.option(
    "--allow-missing", is_flag=True, help="Leave out questions that have no prediction."
)
skip_missing_db_option = click.option(
    "--skip-missing-db", is_flag=True, help="Leave out questions whose database is absent."
)

gold_options = options(
    click.option("--gold", type=PATH, required=True, help="Questions and gold SQL."),
    gold_field_option,
    skip_missing_db_option,
)

reading_options = options(
    click.option(
        "--gold", type=PATH, help="Questions and gold SQL, unless the predictions carry them."
    ),
    field_option,
    gold_field_option,
    skip_missing_db_option,
    allow_missing_option,
    click.option("--extract", is_flag=True, help="Take the SQL out of a model's whole reply."),
    block_option,
)

system_version_option = click.option(
    "--system-version", metavar="V", help="Record the version of the system under test."
)
