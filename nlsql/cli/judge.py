from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from nlsql.cli.pipeline import model_options
from nlsql.console.command import PATH, emit_report, format_option, tell
from nlsql.console.document import Block, Code, Heading, Lines
from nlsql.console.progress import progress_bar
from nlsql.labels.config import load_config
from nlsql.labels.flags import judging_options
from nlsql.labels.judging import Judging
from nlsql.pipeline.judge.ask import ENDINGS, ask
from nlsql.pipeline.judge.plan import Case, Plan, plan
from nlsql.pipeline.models.client import Calling, Client
from nlsql.pipeline.models.model import Model
from nlsql.wording import count


@click.command("judge")
@judging_options
@click.option(
    "--out",
    type=PATH,
    default="model-labels.csv",
    show_default=True,
    metavar="CSV",
    help="The model's own labels file, which is added to.",
)
@click.option("--contract", type=PATH, metavar="FILE", help="What counts as a right answer.")
@model_options
@click.option("--dry-run", is_flag=True, help="Say what would be sent and its cost, and stop.")
@click.option("--show-prompts", is_flag=True, help="Print every word that would be sent, and stop.")
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of replies.")
@format_option()
def command(
    responses: Sequence[Path],
    labels: Sequence[Path],
    config: Path | None,
    out: Path,
    contract: Path | None,
    models: Sequence[Model],
    known_models: Mapping[str, Model],
    calling: Calling,
    dry_run: bool,
    show_prompts: bool,
    no_cache: bool,
    output_format: str,
    **flags: Any,
) -> None:
    """Ask a model to label a run's unlabelled pairs.

    Its labels count only with nlsql-gate --trust-judge. Check them with nlsql label --audit.
    """
    if len(models) != 1:
        raise click.UsageError("Give one --model.")
    configured, model = load_config(config), models[0]
    judging, contract = (
        configured.settings(Judging, flags),
        configured.path_or("contract", contract),
    )
    inputs = configured.inputs(responses, labels)
    planned = plan(*inputs, judging, out=out, model=model, contract=contract)
    data = {"judge": planned.judge, "pairs": len(planned.cases), "not_asked": dict(planned.left)}
    if show_prompts:
        shown = data | {"prompts": list(map(_prompt, planned.cases))}
        emit_report(output_format, lambda: shown, _prompt_blocks(planned))
        return
    with Client(calling) as client:
        estimate = client.preflight(case.call for case in planned.cases)
        data["estimate"] = estimate.to_dict()
        notice = [*_notice(planned, model, judging, contract), f"{estimate.summary()}."]
        if dry_run:
            emit_report(output_format, lambda: data, [Lines([*notice, "Nothing was sent."])])
            return
        for line in notice:
            tell(line)
        with progress_bar("Judging") as progress:
            endings = ask(planned, client, out, judging, progress)
    data |= {ending: endings[ending] for ending in ENDINGS}
    emit_report(output_format, lambda: data, [Lines(list(_result(endings, out)))])


def _notice(planned: Plan, model: Model, judging: Judging, contract: Path | None) -> Iterator[str]:
    place = model.address.url if model.address else "its provider's own service"
    yield f"{count(len(planned.cases), 'open pair')} to send to {model.id}, at {place}."
    if planned.cases:
        terms = f"the contract in {contract}" if contract else "no contract (give --contract)"
        yield f"Each goes with its question, earlier turns, schema and both queries, and {terms}."
        private = sum(case.pair.is_private for case in planned.cases)
        but = f", except for {count(private, 'pair')} that may hold forbidden data" * bool(private)
        yield (
            "No rows and no prose are sent."
            if judging.no_rows
            else f"The first rows of both results and the reply's prose are sent too{but}. "
            "--no-rows keeps them out."
        )
    yield from _left(planned)


def _left(planned: Plan) -> Iterator[str]:
    for cause, number in planned.left.items():
        yield f"{count(number, 'open pair')} left for a person: {cause}."


def _result(endings: Mapping[str, int], out: Path) -> Iterator[str]:
    allowed, rejected, unsure, unusable = (endings[ending] for ending in ENDINGS)
    yield (
        f"Added {count(allowed + rejected, 'model-labelled pair')} to {out}: "
        f"{allowed:,} allowed, {rejected:,} rejected."
    )
    if unsure or unusable:
        yield (
            f"{count(unsure + unusable, 'pair')} left for a person: the model cannot tell on "
            f"{unsure:,}, and gave no usable reply on {unusable:,}."
        )
    if allowed or rejected:
        yield (
            f"To count them, give the gate --labels {out} --trust-judge. To check them, run "
            "nlsql label --audit N."
        )


def _prompt(case: Case) -> dict[str, object]:
    messages = [message._asdict() for message in case.call.messages]
    return {"question_id": case.pair.question_id, "messages": messages}


def _prompt_blocks(planned: Plan) -> Iterator[Block]:
    for number, case in enumerate(planned.cases):
        instructions, described = case.call.messages
        if not number:
            yield from (Heading("With every pair"), Code(instructions.content))
        yield from (Heading(f"Question {case.pair.question_id}"), Code(described.content))
    yield Lines([*_left(planned), "Nothing was sent."])
