"""Writes test results as JUnit XML, which CI systems can show."""

import itertools
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from envkiln.judge.testing.runner import CheckResult

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ELEMENTS = {"failed": "failure", "not checked": "skipped", "waived": "skipped"}


def junit_xml(results: Sequence[CheckResult]) -> bytes:
    top = ElementTree.Element("testsuites", _counts(results))
    for name, group in itertools.groupby(results, key=lambda result: f"{result.cell} {result.platform}"):
        members = list(group)
        suite = ElementTree.SubElement(top, "testsuite", _counts(members), name=name)
        for result in members:
            named = {"classname": f"{name} {result.group}", "name": result.name, "time": str(result.seconds)}
            case = ElementTree.SubElement(suite, "testcase", named)
            if result.status in _ELEMENTS:
                lines = result.message.splitlines() or [""]
                summary = lines[0] if result.status == "waived" else _last_error_line(lines)
                ElementTree.SubElement(case, _ELEMENTS[result.status], message=summary).text = result.message
    ElementTree.indent(top)
    # XML can't represent these characters at all, so remove them.
    text = _NOT_XML.sub("", ElementTree.tostring(top, encoding="unicode"))
    return f"<?xml version='1.0' encoding='utf-8'?>\n{text}".encode()


def _last_error_line(lines: Sequence[str]) -> str:
    return next((line for line in reversed(lines) if not line.startswith("fix: ")), "")


def _counts(results: Sequence[CheckResult]) -> dict[str, str]:
    elements = [_ELEMENTS.get(result.status) for result in results]
    counts = {"tests": len(elements), "failures": elements.count("failure"), "skipped": elements.count("skipped")}
    return {name: str(count) for name, count in counts.items()}
