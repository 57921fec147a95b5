"""Results as JUnit XML, which CI systems show."""

import itertools
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from envkiln.judge.testing.runner import CheckResult

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ELEMENTS = {"failed": "failure", "not checked": "skipped"}


def junit_xml(results: Sequence[CheckResult]) -> bytes:
    top = ElementTree.Element("testsuites", _counts(results))
    for name, group in itertools.groupby(results, key=lambda result: f"{result.cell} {result.platform}"):
        members = list(group)
        suite = ElementTree.SubElement(top, "testsuite", _counts(members), name=name)
        for result in members:
            named = {"classname": f"{name} {result.group}", "name": result.name, "time": str(result.seconds)}
            case = ElementTree.SubElement(suite, "testcase", named)
            if result.status in _ELEMENTS:
                last_line = result.message.rpartition("\n")[2]
                ElementTree.SubElement(case, _ELEMENTS[result.status], message=last_line).text = result.message
    ElementTree.indent(top)
    # XML has no way to write these characters, wherever they stand.
    text = _NOT_XML.sub("", ElementTree.tostring(top, encoding="unicode"))
    return f"<?xml version='1.0' encoding='utf-8'?>\n{text}".encode()


def _counts(results: Sequence[CheckResult]) -> dict[str, str]:
    statuses = [result.status for result in results]
    counts = {"tests": len(statuses), "failures": statuses.count("failed"), "skipped": statuses.count("not checked")}
    return {name: str(count) for name, count in counts.items()}
