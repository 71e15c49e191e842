"""The options that several commands share for their gold and their predictions."""

from collections.abc import Sequence

import click

from nlsql.console.command import PATH, options, repeatable_option


def _mapping(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, list[str]]:
    mapping: dict[str, list[str]] = {}
    for pair in given:
        ours, _equals, theirs = map(str.strip, pair.partition("="))
        if not (ours and theirs):
            raise click.BadParameter("write OURS=THEIRS, as in sql=output.text.")
        mapping.setdefault(ours, []).append(theirs)
    return mapping


_WHERE = "Where {} records keep a field, as a dotted path."
field_option = repeatable_option(
    "--field fields", "OURS=THEIRS", _WHERE.format("the predictions'"), callback=_mapping
)
gold_field_option = repeatable_option(
    "--gold-field gold_fields", "OURS=THEIRS", _WHERE.format("the gold's"), callback=_mapping
)
strata_option = repeatable_option(
    "--by", "FIELD", "A field to stratify by.", default="difficulty, db_id"
)
allow_missing_option = click.option(
    "--allow-missing", is_flag=True, help="Leave out questions that have no prediction."
)
_skip_missing_db_option = click.option(
    "--skip-missing-db", is_flag=True, help="Leave out questions whose database is absent."
)

gold_options = options(
    click.option("--gold", type=PATH, required=True, help="Questions and gold SQL."),
    gold_field_option,
    _skip_missing_db_option,
)

reading_options = options(
    click.option(
        "--gold", type=PATH, help="Questions and gold SQL, unless the predictions carry them."
    ),
    field_option,
    gold_field_option,
    _skip_missing_db_option,
    allow_missing_option,
    click.option("--extract", is_flag=True, help="Take the SQL out of a model's whole reply."),
    click.option(
        "--block",
        type=click.Choice(["last", "first"]),
        default="last",
        show_default=True,
        help="With --extract: which of several queries in a reply is the answer.",
    ),
)

system_version_option = click.option(
    "--system-version", metavar="V", help="Record the version of the system under test."
)
