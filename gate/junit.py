"""The report as JUnit XML: a test case for each requirement, and perhaps for each question."""

from collections.abc import Sequence
from xml.etree import ElementTree as XML  # noqa: N814

from gate.cases import Case, question_cases, requirement_cases
from gate.decision import Report
from gate.view import headline, report_blocks
from nlsql.console.document import render
from nlsql.console.escape import one_line

_TAGS = {"failed": "failure", "skipped": "skipped"}


def junit(report: Report, *, per_question: bool = False) -> str:
    """`per_question` needs a report that was made with `PER_QUESTION`."""
    name, text = one_line(report.name), render(report_blocks(report), "text")
    unasked = Case("report", "skipped", f"no requirement was asked for; {headline(report)}")
    suites = {name: requirement_cases(report) or [unasked]}
    if per_question:
        suites[f"{name}.questions"] = question_cases(report)
    everything = [case for cases in suites.values() for case in cases]
    root = XML.Element("testsuites", _totals(everything), name="nlsql-gate")
    for title, cases in suites.items():
        suite = XML.SubElement(root, "testsuite", _totals(cases), name=title)
        suite.extend([_element(case, f"nlsql-gate.{title}") for case in cases])

    properties = XML.Element("properties")
    figures = report.counts._asdict() | {"model_labelled": report.sources["judge"]}
    for key, value in figures.items():
        XML.SubElement(properties, "property", name=key, value=str(value).lower())
    root[0].insert(0, properties)
    XML.SubElement(root[0], "system-out").text = text
    XML.indent(root)
    body = XML.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _totals(cases: Sequence[Case]) -> dict[str, str]:
    states = [case.state for case in cases]
    failed, skipped = states.count("failed"), states.count("skipped")
    return {
        "tests": f"{len(cases)}",
        "failures": f"{failed}",
        "errors": "0",
        "skipped": f"{skipped}",
    }


def _element(case: Case, suite: str) -> XML.Element:
    element = XML.Element("testcase", classname=suite, name=one_line(case.name))
    if tag := _TAGS.get(case.state):
        XML.SubElement(element, tag, message=one_line(case.message)).text = case.explanation
    elif case.message:
        XML.SubElement(element, "system-out").text = one_line(case.message)
    return element
