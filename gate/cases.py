"""A run's requirements and questions as test cases, for JUnit and for pytest."""

from typing import Literal, NamedTuple

from gate.decision import Report
from gate.failures import FailingQuestion, failing_questions
from gate.view import report_blocks
from nlsql.console.document import render
from nlsql.labels.changes import attempts_in, is_allowed
from nlsql.labels.tally import REASONS


class Case(NamedTuple):
    name: str
    state: Literal["passed", "failed", "skipped"]
    message: str = ""
    explanation: str | None = None


def requirement_cases(report: Report) -> list[Case]:
    text = render(report_blocks(report), "text")
    return [
        Case(asked.name, "passed")
        if asked.passed
        else Case(asked.name, "failed", asked.detail, text)
        for asked in report.requirements
    ]


def question_cases(report: Report) -> list[Case]:
    """For a report that was made with `PER_QUESTION`. A question passes if it is wholly allowed.

    One that the system abstained on is skipped, unless that is a new failure.
    """
    tally, cases = report.evidence.tally, []
    failing = {question.id: question for question in failing_questions(report)}
    by_models = {pair.question_id for pair in tally.listed if pair.reason == "judge"}
    for name, attempts in attempts_in(tally).items():
        if all(map(is_allowed, attempts)):
            cases.append(Case(name, "passed", REASONS["judge"] if name in by_models else ""))
        elif name in failing or any(attempts):
            question = failing.get(name) or FailingQuestion(name, (), attempts, is_new=False)
            cases.append(Case(name, "failed", question.summary, render(question.blocks(), "text")))
        else:
            cases.append(Case(name, "skipped", "the system abstained"))
    for entry in tally.header.missing if tally.header else ():
        state: Literal["failed", "skipped"] = "failed" if report.evidence.missing else "skipped"
        cases.append(Case(entry.question_id, state, f"is missing from the run ({entry.reason})"))
    return cases
