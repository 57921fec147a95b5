"""Writes a scan's result as SARIF 2.1.0, for code scanning in GitHub and GitLab."""

import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from envkiln.base.errors import shown
from envkiln.judge.scan.result import Scan, ScannedCell
from envkiln.judge.scan.vulnerability import Vulnerability

_Json = dict[str, object]
_DENIED = "policy"
_LOWEST_SCORES = {"low": 0.1, "medium": 4.0, "high": 7.0, "critical": 9.0}


def sarif(scan: Scan) -> _Json:
    findings = {one.id: one for cell in scan.cells for one in cell.findings if cell.ruling(one) != "excepted"}
    rules = [_rule(finding) for _, finding in sorted(findings.items())]
    rules.append({"id": _DENIED, "shortDescription": _message("A denied licence or channel, or missing or old data")})
    notes = [
        {
            "level": "warning",
            "message": _message(f"{cell.name}: not covered, as {gap.reason}: {' '.join(gap.packages)}"),
        }
        for cell in scan.cells
        for gap in cell.uncovered
    ]
    run = {
        "tool": {"driver": {"name": "envkiln", "version": version("envkiln"), "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [result for cell in scan.cells for result in _results(cell, scan)],
        "properties": {"dataDate": scan.data_date and scan.data_date.isoformat()},
    }
    return {"version": "2.1.0", "runs": [run]}


def _rule(finding: Vulnerability) -> _Json:
    properties: _Json = {"tags": ["security"], "aliases": finding.aliases}
    if finding.severity:
        properties["security-severity"] = str(finding.score or _LOWEST_SCORES[finding.severity])
    return {"id": finding.id, "shortDescription": _message(finding.summary or finding.id), "properties": properties}


def _results(cell: ScannedCell, scan: Scan) -> Iterator[_Json]:
    lines = _lines(cell.subject.file) if cell.subject.file else {}

    def result(rule: str, level: str, text: str, line: int = 1) -> _Json:
        uri = quote(shown(cell.subject.file) if cell.subject.file else cell.name)
        location = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}
        return {"ruleId": rule, "level": level, "message": _message(f"{cell.name}: {text}"), "locations": [location]}

    for finding in cell.findings:
        package, ruling = finding.package, cell.ruling(finding)
        # GitHub opens an alert for every result and ignores SARIF's `suppressions`, so leave out excepted findings.
        if ruling == "excepted":
            continue
        fix = f"fixed in {finding.fix}" if finding.fix else "no fix is known"
        text = f"{package.name} {package.version} has {finding.id}{' (inferred)' if package.inferred else ''}; {fix}"
        line = lines.get((package.name, package.version), 1)
        yield result(finding.id, "error" if ruling == "fails" else "warning", text, line)
    for violation in scan.violations:
        if not violation.finding and (violation.cell, violation.platform) == (cell.name, cell.subject.platform):
            yield result(_DENIED, "error", violation.cause)


def _lines(file: Path) -> dict[tuple[str, str], int]:
    """Return the line number of each (name, version) in a lock file, which has one package on each line."""
    lines: dict[tuple[str, str], int] = {}
    for number, line in enumerate(file.read_text(errors="replace").splitlines(), 1):
        if match := re.search(r'"name": "([^"]+)", "version": "([^"]+)"', line):
            lines.setdefault((match[1], match[2]), number)
    return lines


def _message(text: str) -> _Json:
    """Return a SARIF message. Escape brackets and braces, which SARIF would read as links and placeholders."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")}
