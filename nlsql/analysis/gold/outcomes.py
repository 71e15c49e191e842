"""Checks that need only results which are already there."""

from collections.abc import Iterator

from nlsql.analysis.gold.findings import LIKELIHOODS
from nlsql.analysis.gold.inquiry import Evidence, Subject
from nlsql.analysis.gold.results import Result, contrast
from nlsql.scoring.voting import Ballot, result_key, vote
from nlsql.wording import some


def error(subject: Subject) -> Iterator[Evidence]:
    execution = subject.result.execution
    if subject.result.failed and execution.error_kind != "timeout":
        yield Evidence(f"The gold fails, so no answer can match it: {execution.error}")


def slow(subject: Subject) -> Iterator[Evidence]:
    execution = subject.result.execution
    if execution.error_kind == "timeout":
        message = f"The gold times out, so no answer can match it: {execution.error}"
        yield Evidence(message, likelihood="high")
    elif execution.seconds > subject.slow_seconds:
        yield Evidence(f"The gold took {execution.seconds:.3g} s.")


def empty(subject: Subject) -> Iterator[Evidence]:
    if not subject.result.failed and subject.result.row_count == 0:
        yield Evidence("The gold returns no rows, as many a wrong answer will.")


def only_null(subject: Subject) -> Iterator[Evidence]:
    result = subject.result
    if not result.failed and result.is_blank and result.row_count:
        yield Evidence("The gold returns only NULL.", [result.exhibit("The gold")])


def repeated_question(subject: Subject) -> Iterator[Evidence]:
    if (original := subject.original) is None:
        return
    repeats = f"It repeats question {original.question_id}"
    ours, theirs = ([g for g in own.golds if not g.failed] for own in (subject, original))
    is_same_sql = subject.result.sql is not None and subject.result.sql == original.result.sql
    if is_same_sql or not (ours and theirs) or any(_agree(a, b) for a in ours for b in theirs):
        yield Evidence(f"{repeats}, and so counts twice.")
    else:
        labels = "The gold", f"Question {original.question_id}"
        exhibits = contrast(ours[0], theirs[0], labels)
        yield Evidence(f"{repeats}, whose gold gives another answer.", exhibits, "high")


def systems_agree(subject: Subject) -> Iterator[Evidence]:
    """More than half of the systems that were asked, and at least two, return one other result."""
    answers = subject.answers
    ballots = [_ballot(answer.result) for answer in answers]
    winner, votes, voters, _ = vote(ballots)
    if winner is None or ballots[winner].blank or votes < 2 or 2 * votes <= voters:
        return
    majority = [a.run for a, own in zip(answers, ballots, strict=True) if own == ballots[winner]]
    golds = [gold for gold in subject.golds if not gold.failed]
    with_gold = [
        answer.run
        for answer in answers
        if answer.matched or (answer.result and any(_agree(answer.result, g) for g in golds))
    ]
    if not set(majority).isdisjoint(with_gold):
        return
    shared, label = answers[winner].result, "The systems"
    assert shared is not None
    # Another choice of columns is more often another taste than another answer.
    is_reshaped = bool(golds) and shared.width not in (gold.width for gold in golds)
    yield Evidence(
        f"{votes} of {voters} systems agree on another result ({some(majority, 3)}), "
        f"and {len(with_gold) or 'none'} with the gold.",
        contrast(golds[0], shared, ("The gold", label)) if golds else [shared.exhibit(label)],
        LIKELIHOODS[bool(with_gold) + is_reshaped],
    )


def _ballot(result: Result | None) -> Ballot:
    """A count of 0 is what a query that finds nothing returns, so it is as blank as no rows."""
    if result is None:
        return Ballot(None)
    is_zero = result.row_count == 1 and any(not any(row) for row in result.rows)
    return Ballot(result_key(result.frozen), result.is_blank or is_zero)


def _agree(first: Result, second: Result) -> bool:
    """Duplicates, order and float noise say little of whether a gold is right."""
    return first.equals(second, "bird") or first.resembles(second)
