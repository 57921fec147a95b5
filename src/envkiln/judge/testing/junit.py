"""Results as JUnit XML, which CI systems show."""

import itertools
import re
from collections.abc import Sequence
from xml.etree import ElementTree

from envkiln.judge.testing.runner import CheckResult

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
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
                message = _NOT_XML.sub("", result.message)
                ElementTree.SubElement(
                    case, _ELEMENTS[result.status], message=message.rpartition("\n")[2]
                ).text = message
    ElementTree.indent(top)
    return bytes(ElementTree.tostring(top, encoding="utf-8", xml_declaration=True))


def _counts(results: Sequence[CheckResult]) -> dict[str, str]:
    statuses = [result.status for result in results]
    counts = {"tests": len(statuses), "failures": statuses.count("failed"), "skipped": statuses.count("not checked")}
    return {name: str(count) for name, count in counts.items()}
