"""The options of every command that joins a run with its labels."""

import click

from nlsql.console.command import PATH, options, repeatable_option, rule_option

verdict_options = options(
    repeatable_option("--labels", "FILE", "Labels: CSV, XLSX or TREC qrels.", type=PATH),
    click.option(
        "--config",
        type=PATH,
        metavar="TOML",
        envvar="NLSQL_GATE_CONFIG",
        help="Read settings from here, not from pyproject.toml or nlsql.toml.",
    ),
    rule_option(),
    click.option(
        "--top-k", type=int, metavar="K", help="Judge only each question's first K candidates."
    ),
    click.option(
        "--labels-only", is_flag=True, help="Go by the labels alone, and ignore the results."
    ),
    repeatable_option("--accept", "WORD,…", "Allow results that differ only in these ways."),
    click.option(
        "--accept-weak",
        is_flag=True,
        help="Allow matches that prove little, such as two empty results.",
    ),
    click.option(
        "--on-mismatch",
        type=click.Choice(["unlabelled", "rejected"]),
        help="The verdict on a mismatch that has no label.",
    ),
    click.option(
        "--carry-over", is_flag=True, help="Apply a label to other SQL with the same result."
    ),
    click.option("--trust-judge", is_flag=True, help="Count the labels that a model gave."),
    click.option(
        "--stale-on-result-change",
        is_flag=True,
        help="Ask again when a labelled result has changed.",
    ),
    click.option(
        "--encoding", metavar="NAME", help="The code page of labels that are not Unicode."
    ),
)

judging_options = options(
    repeatable_option(
        "--responses",
        "SNAPSHOT",
        "The run: a snapshot, or a TREC run. Several are repeats of each other.",
        type=PATH,
    ),
    verdict_options,
    click.option("--no-rows", is_flag=True, help="Show no value of the data, and no prose."),
)

allow_partial_option = click.option(
    "--allow-partial", is_flag=True, help="Decide without the run's missing questions."
)
