"""Several runs that are repeats of each other, judged as one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError
from nlsql.files.disk import real_path
from nlsql.labels.judging import Judging
from nlsql.labels.tally import VERDICTS, Decision, Pair, Tally, tally
from nlsql.wording import count, some


def tally_all(
    runs: Sequence[Path], labels: _core.LabelFiles, judging: Judging, **options: Any
) -> Tally:
    """As `tally`, for one run or for several that are repeats of each other."""
    if len(runs) == 1:
        return tally(runs[0], labels, judging, **options)
    for at, path in enumerate(runs):
        if real_path(path) in map(real_path, runs[:at]):
            cause = "is given twice under --responses; each repeat must be a run of its own"
            raise InputError("repeated_option", cause, file=path, option="responses")
    options["per_question"] = True
    tallies = [tally(path, labels, judging, **options) for path in runs]
    for path, other in zip(runs[1:], tallies[1:], strict=True):
        _check_repeat(runs[0], tallies[0], path, other)
    return _combined(tallies)


def _check_repeat(first_path: Path, first: Tally, path: Path, other: Tally) -> None:
    def refuse(difference: str, cause: str) -> NoReturn:
        cause = (
            f"is not a repeat of {first_path}: {cause}. To compare two runs, give the earlier one "
            "as --baseline, with --max-new-failures"
        )
        raise InputError(f"different_{difference}", cause, file=path, other_file=first_path)

    def asked(run: Tally) -> set[tuple[str, int | None]]:
        missing = {(entry.question_id, None) for entry in run.header.missing} if run.header else ()
        return {*missing, *((own.question_id, own.asked) for own in run.standings)}

    if names := sorted({name for name, _ in asked(first) ^ asked(other)}):
        differing = f"{count(len(names), 'question')} ({some(names)})"
        refuse("questions", f"they differ in the wording, gold or presence of {differing}")
    ours, theirs = (run.header and run.header.system_version for run in (first, other))
    if ours != theirs:
        refuse("system_version", f"its system version is {theirs or 'unnamed'}, not {ours}")
    ours, theirs = (run.signature.partition("|")[0].removeprefix("rule:") for run in (first, other))
    if ours != theirs:
        refuse("rule", f"its rule is {theirs}, not {ours}; choose one with --rule")


def _combined(tallies: Sequence[Tally]) -> Tally:
    first, decisions = tallies[0], Counter[Decision]()
    for run in tallies:
        decisions.update(dict(run.decisions))
    by_id = [{own.question_id: own.attempts for own in run.standings} for run in tallies]
    standings = [
        replace(own, attempts=[attempt for run in by_id for attempt in run[own.question_id]])
        for own in first.standings
    ]

    def urgency(pair: Pair) -> tuple[int, bool, bool]:
        return VERDICTS.index(pair.verdict), not pair.is_new, pair.severity != "critical"

    def merged(lists: Iterable[Sequence[Pair]]) -> list[Pair]:
        return sorted((pair._replace(is_repeat=True) for pair in chain(*lists)), key=urgency)

    return replace(
        first,
        gold_informed=any(run.gold_informed for run in tallies),
        abstained=sum(not any(own.attempts) for own in standings),
        widest=sum(run.widest for run in tallies),
        decisions=list(decisions.items()),
        listed=merged(run.listed for run in tallies),
        unlabelled=merged(run.unlabelled for run in tallies),
        lost=first.lost.union(*(run.lost for run in tallies)),
        watched={n: [*chain(*(run.watched[n] for run in tallies))] for n in first.watched},
        standings=standings,
        allowed_by_judge=sum((Counter(run.allowed_by_judge) for run in tallies), Counter()),
    )
