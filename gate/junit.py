"""The report as JUnit XML: one test case for each requirement."""

from xml.etree import ElementTree as XML  # noqa: N814

from gate.decision import Report
from gate.view import headline, report_blocks
from nlsql.console.document import render
from nlsql.console.escape import one_line


def junit(report: Report) -> str:
    name, text = one_line(report.name), render(report_blocks(report), "text")
    totals = {
        "tests": str(max(len(report.requirements), 1)),
        "failures": str(sum(not requirement.passed for requirement in report.requirements)),
        "errors": "0",
        "skipped": str(int(not report.requirements)),
    }
    root = XML.Element("testsuites", totals, name="nlsql-gate")
    suite = XML.SubElement(root, "testsuite", totals, name=name)
    properties = XML.SubElement(suite, "properties")
    for key, value in report.counts._asdict().items():
        XML.SubElement(properties, "property", name=key, value=str(value).lower())

    def case(title: str) -> XML.Element:
        return XML.SubElement(suite, "testcase", classname=f"nlsql-gate.{name}", name=title)

    for requirement in report.requirements:
        element = case(requirement.name)
        if not requirement.passed:
            XML.SubElement(element, "failure", message=one_line(requirement.detail)).text = text
    if not report.requirements:
        message = f"no requirement was asked for; {one_line(headline(report))}"
        XML.SubElement(case("report"), "skipped", message=message)
    XML.SubElement(suite, "system-out").text = text
    XML.indent(root)
    body = XML.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'
