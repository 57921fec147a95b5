import functools
import json
import shlex
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import envkiln
from envkiln.base.errors import InputError, shown
from envkiln.base.formatting import counted
from envkiln.cli.common.options import Command, advisories_option, input_layout_option, with_cells
from envkiln.cli.common.output import print_json, print_table, printable
from envkiln.cli.common.verbose import verbose_option

if TYPE_CHECKING:
    from envkiln.judge.scan.result import LicenceScan, Scan, ScannedCell
    from envkiln.judge.scan.vulnerability import Vulnerability

_FILE = click.Path(path_type=Path, dir_okay=False)
_MOST_NAMED = 5


def _with_release_versions(command: Command) -> Command:
    """Let the command take the last release's version in place of the path of its manifest."""

    @functools.wraps(command)
    def wrapper(names: Sequence[str], **others: Any) -> None:
        from envkiln.model.release import DEFAULT_RELEASE, release_so_far

        with suppress(InputError):
            version = release_so_far(DEFAULT_RELEASE).version if names else None
            names = [str(DEFAULT_RELEASE) if name == version else name for name in names]
        command(names=tuple(names), **others)

    return wrapper


@click.command("scan")
@_with_release_versions
@functools.partial(with_cells, takes_images=True)
@input_layout_option
@advisories_option
@click.option("--policy", type=_FILE, help="The scan policy.  [default: scan.yaml beside the matrix]")
@click.option("--licences", "--licenses", is_flag=True, help="List each package's licence instead.")
@click.option("--sarif", type=_FILE, help="Also write the findings to this file, as SARIF.")
@click.option("--vex", type=_FILE, help="Also write the policy's exceptions to this file, as OpenVEX.")
@verbose_option("Also show minor and ignored findings, and every package that no database covers.")
def command(
    project: "envkiln.Project",
    cells: "list[envkiln.Cell]",
    images: list[tuple[str, str | None]],
    as_json: bool,
    advisories: Path | None,
    policy: Path | None,
    licences: bool,
    sarif: Path | None,
    vex: Path | None,
    verbose: bool,
) -> None:
    """Look up an image's packages in databases of known vulnerabilities.

    It reads a cell's built image if that is current, and otherwise its lock. In place of a cell, you can give a lock
    file, a release manifest or its version, oci:DIR[:NAME], an archive, or a registry reference. The exit status is 1
    if you have a scan policy and a finding violates it.
    """
    if licences and (sarif or vex):
        raise InputError("--sarif and --vex report vulnerabilities, not licences", hint="leave out --licences")
    targets: list[envkiln.Cell | str] = [*cells, *(name for name, _ in images)]
    platform = images[0][1] if images else None
    result: Scan | LicenceScan
    if licences:
        result = project.licences(targets, policy=policy, platform=platform)
        show = functools.partial(_print_licences, result)
    else:
        result = project.scan(targets, advisories=advisories, policy=policy, platform=platform)
        _write_files(result, sarif, vex)
        show = functools.partial(_print_scan, result, {cell.name for cell in cells}, advisories, verbose)
    if as_json:
        print_json(result.as_json())
    else:
        show()
    sys.exit(bool(result.violations))


def _write_files(scan: "Scan", sarif_file: Path | None, vex_file: Path | None) -> None:
    from envkiln.base.atomic import write_atomically

    if vex_file:
        from envkiln.judge.scan.formats.openvex import openvex

        if not scan.policy:
            raise InputError(
                "--vex writes a policy's exceptions, and there is no policy", hint="name one with --policy"
            )
        write_atomically(vex_file, json.dumps(openvex(scan, scan.policy), indent=2).encode() + b"\n")
    if sarif_file:
        from envkiln.judge.scan.formats.sarif import sarif

        write_atomically(sarif_file, json.dumps(sarif(scan), indent=2).encode() + b"\n")


def _print_scan(scan: "Scan", fixable_cells: set[str], advisories: Path | None, verbose: bool) -> None:
    """Print one line for each image and the policy's result, then the findings and gaps, then how to fix them."""
    from envkiln.judge.scan.data.advisories import days_since

    titles = [printable(f"{cell.name} for {cell.subject.platform}") for cell in scan.cells]
    for title, cell in zip(titles, scan.cells, strict=True):
        fixable = len(_fixable(cell))
        line = f"{title}: {cell.tally}" + (f"; {fixable} with a fix" if fixable else "")
        if cell.name in fixable_cells and cell.subject.read == "lock":
            line += " (read from the lock; run `envkiln build` first to cover more packages)"
        click.secho(line, bold=True)
    has_gaps = any(cell.uncovered for cell in scan.cells)
    _print_policy(scan, " by what is covered; the rest was not checked" if has_gaps else "")
    for title, cell in zip(titles, scan.cells, strict=True):
        if cell.findings or cell.uncovered or cell.matches.ignored:
            click.echo(f"\n{title}")
            _print_cell(cell, verbose)
    click.echo()
    for ecosystem, day in scan.dates.items():
        click.echo(printable(f"advisories for {ecosystem}: dated {day}, {counted(days_since(day), 'day')} old"))
    if names := [*dict.fromkeys(cell.name for cell in scan.cells if cell.name in fixable_cells and _fixable(cell))]:
        words = ["envkiln", "lock", "--fix", *(names if len(names) <= _MOST_NAMED else ())]
        words += ["--advisories", str(advisories)] if advisories else []
        click.echo(f"hint: `{shlex.join(words)}` moves packages to fixed versions, and says which ones can't move")


def _fixable(cell: "ScannedCell") -> "list[Vulnerability]":
    return [finding for finding in cell.findings if finding.fix and cell.ruling(finding) != "excepted"]


def _print_cell(cell: "ScannedCell", verbose: bool) -> None:
    folded = [None if verbose else _why_routine(cell, finding) for finding in cell.findings]
    findings = [finding for finding, why in zip(cell.findings, folded, strict=True) if not why]
    findings.sort(key=lambda finding: (cell.ruling(finding) != "fails", not finding.fix))
    if findings:
        header = ("", "PACKAGE", "VERSION", "KIND", "ID", "SEVERITY", "FIXED", "NOTES")
        print_table([header, *(["", *map(printable, row)] for row in _rows(cell, findings))])
    for gap in cell.uncovered:
        click.echo(printable(f"  not covered ({gap.kind}): {gap.reason}{_names(gap.packages, verbose)}"))
    for one in cell.matches.ignored if verbose else ():
        click.echo(printable(f"  ignored: {one.reason}{_names(one.ids or one.packages, verbose)}"))
    counts = [f"{counted(count, 'finding')} {why}" for why, count in Counter(filter(None, folded)).items()]
    if not verbose and (ignored := {name for one in cell.matches.ignored for name in one.packages}):
        counts.append(f"the ignored advisories of {counted(len(ignored), 'package')}")
    if counts:
        click.echo(f"  -v also shows {'; '.join(counts)}")


def _why_routine(cell: "ScannedCell", finding: "Vulnerability") -> str | None:
    """Return why the user need not act on a finding, or None if it must be shown.

    Every Debian system has minor vulnerabilities with no fix. A user can drop a Python package, so those always show.
    """
    if (ruling := cell.ruling(finding)) == "excepted":
        return "with an exception"
    is_serious = ruling == "fails" or finding.severity in ("high", "critical")
    is_actionable = finding.fix or finding.fixed_in_pro or finding.package.ecosystem == "PyPI"
    return None if is_serious or is_actionable else "with no fix, and not rated high or critical"


def _rows(cell: "ScannedCell", findings: "Sequence[Vulnerability]") -> Iterator[tuple[str, ...]]:
    """Yield the rows of the table. Debian packages from one source package, often a dozen, share a row."""
    rows = defaultdict(list)
    for finding in findings:
        package, ruling = finding.package, cell.ruling(finding)
        notes = [alias for alias in finding.aliases if alias.startswith("CVE-") and alias not in finding.id]
        notes += [word for word, holds in (("malware", finding.is_malware), ("inferred", package.inferred)) if holds]
        in_pro = finding.fixed_in_pro and f"(Ubuntu Pro has {finding.fixed_in_pro})"
        notes += filter(None, [in_pro, ruling, package.place])
        facts = finding.id, finding.severity or "unrated", finding.fix or "-", " ".join(notes)
        rows[package.kind, package.project, package.project_version, *facts].append(package)
    for (kind, _, _, *rest), (first, *others) in rows.items():
        yield first.name + (f",+{len(others)}" if others else ""), first.version, kind, *rest


def _names(names: Sequence[str], verbose: bool) -> str:
    named = names if verbose else names[:_MOST_NAMED]
    rest = f" and {len(names) - len(named)} more" if len(named) < len(names) else ""
    return f": {', '.join(named)}{rest}" if named else ""


def _print_licences(scan: "LicenceScan") -> None:
    _print_policy(scan, " by the licences and channels")
    for subject, licences in scan.licences:
        marked = sum(licence.is_proprietary for licence in licences)
        title = f"{subject.name} for {subject.platform}: {counted(len(licences), 'package')}, {marked} proprietary"
        click.secho(printable(title), bold=True)
        rows = (
            (
                one.package,
                one.version,
                one.kind,
                "proprietary" if one.is_proprietary else "",
                one.expression or "unknown",
            )
            for one in licences
        )
        print_table(["", *map(printable, row)] for row in rows)


def _print_policy(scan: "Scan | LicenceScan", scope: str) -> None:
    from envkiln.judge.scan.result import who_violates

    if not scan.policy:
        return
    if scan.violations:
        click.echo(f"{who_violates(scan.policy, scan.violations)}: {counted(len(scan.violations), 'violation')}")
    else:
        click.echo(f"the policy {shown(scan.policy.file)} is met{scope}")
    for violation in scan.violations:
        if not violation.finding:
            click.echo(printable(f"  {violation.cell}: {violation.cause}"))
