"""The `nlsql-gate` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from gate.decision import BRIEF, FOR_A_COMMENT, PER_QUESTION, Report, decide
from gate.policy import KEYS, Policy
from gate.release import Release
from gate.view import report_blocks
from nlsql import _core
from nlsql.console.command import (
    PATH,
    REQUIREMENT_FAILED,
    SETTINGS,
    emit,
    emit_report,
    format_option,
    run,
    tell,
)
from nlsql.errors import InputError
from nlsql.files.disk import check_writable, real_path, refuse_to_overwrite, write_text
from nlsql.labels.config import given_flags, load_config
from nlsql.labels.flags import allow_partial_option, judging_options
from nlsql.wording import count

# What can be asked of a saved bundle, on top of its own policy.
_WITH_VERIFY = {"require_complete", "require_release_ready", "require_bundle"}


def _split_ids(_: click.Context, __: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for value in values for name in value.split(","))


@click.command(context_settings=SETTINGS)
@judging_options
@click.option("--require-complete", is_flag=True, help="Fail unless every pair has a verdict.")
@click.option("--require-release-ready", is_flag=True, help="Fail unless every pair is allowed.")
@allow_partial_option
@click.option(
    "--min-allowed", type=float, metavar="RATIO", help="Fail unless this share of pairs is allowed."
)
@click.option(
    "--max-critical",
    type=int,
    metavar="N",
    help="Fail if more than N pairs are critical, or could be.",
)
@click.option(
    "--min-answered",
    type=float,
    metavar="RATIO",
    help="Fail unless this share of questions is answered.",
)
@click.option(
    "--require-pass",
    multiple=True,
    metavar="ID,...",
    callback=_split_ids,
    help="Fail unless these questions are answered, and allowed.",
)
@click.option(
    "--expect-questions", type=int, metavar="N", help="Fail unless the run has N questions."
)
@click.option("--baseline", type=PATH, metavar="SNAPSHOT", help="An earlier run to compare with.")
@click.option(
    "--max-regressions",
    type=int,
    metavar="N",
    help="Fail if more than N of the baseline's matches broke.",
)
@click.option(
    "--max-drop", type=float, metavar="POINTS", help="Fail if accuracy fell further than this."
)
@click.option(
    "--max-new-failures",
    type=int,
    metavar="N",
    help="Fail if more than N questions passed in the baseline, and do not now.",
)
@click.option(
    "--max-flaky",
    type=int,
    metavar="N",
    help="Fail if more than N questions pass only some of their repeats.",
)
@click.option(
    "--max-judge-error",
    type=float,
    metavar="RATIO",
    help="Fail unless an audit shows that at most this share of a model's approvals is wrong.",
)
@click.option(
    "--bundle", type=PATH, metavar="DIR", help="Save the report and its evidence in a new folder."
)
@click.option("--system-version", metavar="V", help="The version of the system to be released.")
@click.option(
    "--contract", type=PATH, metavar="FILE", help="For the bundle: what counts as a right answer."
)
@click.option("--bundle-report", is_flag=True, help="Add report.html to the bundle.")
@click.option("--require-bundle", is_flag=True, help="Fail unless a bundle is saved.")
@click.option(
    "--verify-bundle",
    "verify",
    type=PATH,
    metavar="DIR",
    help="Check a bundle, and decide again from it.",
)
@click.option(
    "--write-unlabelled",
    "todo",
    type=PATH,
    metavar="CSV",
    help="Write the pairs that need a label.",
)
@click.option("--junit", type=PATH, metavar="FILE", help="Also write the report as JUnit XML.")
@click.option("--junit-per-question", is_flag=True, help="Give each question a case in the JUnit.")
@click.option(
    "--markdown", type=PATH, metavar="FILE", help="Also write a comment for a pull request."
)
@format_option("markdown", "junit")
@click.version_option(_core.VERSION, prog_name="nlsql-gate")
def gate(verify: Path | None, config: Path | None, output_format: str, **options: Any) -> int:
    """Decide whether a run can be released.

    A pair is a question with one of its answers. A pair is allowed if its result matches the
    gold's, or if your labels allow it. The flags that start with require, min and max say what
    must hold.

    Exits with 0 if every requirement holds, 1 if one does not, and 2 if the input is wrong.
    Settings are also read from [tool.nlsql-gate] in pyproject.toml, or [gate] in nlsql.toml.
    """
    passed = (
        _verify(verify, output_format, **options)
        if verify
        else _decide(config, output_format, **options)
    )
    return 0 if passed else REQUIREMENT_FAILED


def _decide(
    config: Path | None,
    output_format: str,
    *,
    responses: Sequence[Path],
    labels: Sequence[Path],
    baseline: Path | None,
    system_version: str | None,
    bundle: Path | None,
    bundle_report: bool,
    contract: Path | None,
    todo: Path | None,
    junit: Path | None,
    junit_per_question: bool,
    markdown: Path | None,
    **flags: Any,
) -> bool:
    configured = load_config(config)
    configured.refuse_unknown(KEYS)
    policy = configured.settings(Policy, flags)
    baseline = configured.path_or("baseline", baseline)
    release = Release(*configured.inputs(responses, labels), baseline, system_version)
    if (contract or bundle_report) and not bundle:
        cause = f"--{'contract' if contract else 'bundle-report'} is for a bundle; give --bundle"
        raise InputError("missing_option", cause, option="bundle")
    if junit_per_question and not (junit or output_format == "junit"):
        cause = "--junit-per-question needs --junit FILE or --format junit"
        raise InputError("missing_option", cause, option="junit")
    contract = configured.path_or("contract", contract)
    # A bundle is never overwritten, so every other output is checked before it is saved.
    inputs = [*release.files, *filter(None, [contract, configured.path])]
    _check_outputs(list(filter(None, [todo, junit, markdown])), inputs, bundle)
    if todo:
        from nlsql.labels.sheet import refuse_to_lose_work

        refuse_to_lose_work(todo, policy)

    is_explained = bundle or junit or markdown or output_format in ("markdown", "junit")
    detail = PER_QUESTION if junit_per_question else FOR_A_COMMENT if is_explained else BRIEF
    detail = detail._replace(queues=bool(todo))
    if bundle is None:
        report = decide(release, policy, detail=detail)
    elif system_version and contract:
        from gate.bundle import save_bundle

        report = save_bundle(bundle, release, policy, contract, bundle_report, detail)
        tell(f"Saved the evidence in {bundle}")
    else:
        cause = "a bundle needs both --system-version and --contract"
        raise InputError(
            "missing_option", cause, option="contract" if system_version else "system-version"
        )

    if todo:
        _write_queue(todo, report, policy)
    for path, form in [(junit, "junit"), (markdown, "markdown")]:
        if path:
            write_text(path, _rendered(report, form, per_question=junit_per_question))
    if output_format in ("markdown", "junit"):
        emit(_rendered(report, output_format, per_question=junit_per_question))
    else:
        emit_report(output_format, report.to_dict, report_blocks(report))
    return report.passed


def _check_outputs(outputs: Sequence[Path], inputs: Sequence[Path], bundle: Path | None) -> None:
    targets = [real_path(output) for output in outputs]
    for output, target in zip(outputs, targets, strict=True):
        refuse_to_overwrite(output, inputs)
        if bundle and target.is_relative_to(real_path(bundle)):
            cause = "is inside the bundle, which would then not verify; write it to another place"
            raise InputError("invalid_option", cause, file=output, option="bundle")
        if output.is_dir() or (bundle and real_path(bundle).is_relative_to(target)):
            raise InputError("unwritable_file", "is a folder; name a file", file=output)
        if output.is_file() or not output.exists():  # A device takes any number of outputs.
            if targets.count(target) > 1:
                raise InputError("invalid_option", "is named for two outputs", file=output)
            if bundle:
                check_writable(target.parent)


def _rendered(report: Report, output_format: str, *, per_question: bool) -> str:
    if output_format == "markdown":
        from gate.comment import comment

        return comment(report)
    from gate.junit import junit

    return junit(report, per_question=per_question)


def _write_queue(path: Path, report: Report, policy: Policy) -> None:
    from nlsql.labels.queue import queue_in
    from nlsql.labels.sheet import write_unlabelled

    pairs = queue_in(report.evidence.tally, policy.require_pass)
    write_unlabelled(path, pairs, policy)
    tell(f"Wrote {count(len(pairs), 'pair')} to {path}")


def _verify(folder: Path, output_format: str, *, system_version: str | None, **flags: Any) -> bool:
    from gate.bundle import verify_bundle

    also = given_flags(flags)
    if also.keys() - _WITH_VERIFY or output_format == "junit":
        cause = (
            "a bundle is verified under its own files and policy: --verify-bundle goes only with "
            "--system-version, --require-complete, --require-release-ready and --require-bundle, "
            "and prints text, JSON or Markdown"
        )
        raise InputError("usage", cause)
    found = verify_bundle(folder, system_version=system_version, also=also)
    emit_report(output_format, found.to_dict, found.blocks(folder))
    return found.passed


def main() -> NoReturn:
    run(gate, "nlsql-gate")
