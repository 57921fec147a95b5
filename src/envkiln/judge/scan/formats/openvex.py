"""Writes the vulnerabilities that scan.yaml accepts as OpenVEX 0.2.0, so that other scanners can accept them too."""

import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from packageurl import PackageURL

from envkiln.base.hashing import fingerprint
from envkiln.image.local import is_local
from envkiln.judge.scan.contents.packages import ScannedPackage
from envkiln.judge.scan.data.index import PYPI
from envkiln.judge.scan.data.systems import family_of
from envkiln.judge.scan.policy import PolicyException, ScanPolicy
from envkiln.judge.scan.result import Scan, ScannedCell
from envkiln.judge.scan.subjects import ScanSubject

_Json = dict[str, object]


def openvex(scan: Scan, policy: ScanPolicy) -> _Json:
    """Return an OpenVEX document with one statement for each vulnerability that scan.yaml accepts today."""
    statements = [statement for cell in scan.cells for statement in _statements(cell, policy)]
    return {
        "@context": "https://openvex.dev/ns/v0.2.0",
        "@id": uuid.UUID(fingerprint(statements)[:32], version=4).urn,
        "author": policy.settings.author or "unknown",
        "timestamp": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "version": 1,
        "tooling": "envkiln",
        "statements": statements,
    }


def _statements(cell: ScannedCell, policy: ScanPolicy) -> Iterator[_Json]:
    for finding in cell.findings:
        for fault, exception in policy.excepted(finding, cell.name).items():
            # An exception without a justification means that the image is affected, and someone accepted the risk.
            status = {"status": "affected", "action_statement": exception.reason}
            if because := exception.justification:
                status = {"status": "not_affected", "justification": because, "impact_statement": exception.reason}
            parts = [{"@id": purl.to_string()} for purl in dict.fromkeys(_purls(finding.package))]
            products = _products(cell.subject, exception)
            yield {
                "vulnerability": {"name": fault.name, "aliases": fault.aliases},
                "products": [{"@id": product.to_string(), "subcomponents": parts} for product in products],
                **status,
                "status_notes": f"This exception expires after {exception.expires}.",
            }


def _products(subject: ScanSubject, exception: PolicyException) -> list[PackageURL]:
    """Return the package URLs (purls) that identify the image in an OpenVEX statement.

    A scanner applies a statement only if its own purl for the image has every qualifier that ours has. Grype's has no
    architecture, Trivy's has no tag, and both use the digest of the image index if there is one.
    """
    name, tag = _published_as(subject.name)
    if fnmatchcase(name, exception.cell):
        return [PackageURL("oci", None, name)]
    tagged = [PackageURL("oci", None, name, qualifiers={"tag": tag})] if tag else []
    return [*(PackageURL("oci", None, name, digest) for digest in subject.digests), *tagged]


def _published_as(target: str) -> tuple[str, str]:
    """Return the last part of the image's repository, and its tag. A cell is published as ENVIRONMENT:TAG."""
    if is_local(target):
        # The name follows the path, as in oci:DIR:NAME. For an archive with no name, use the file's name.
        path, _, named = re.sub(r"^(oci|oci-archive|docker-archive):", "", target).partition(":")
        target = named or Path(path).name.partition(".")[0]
    name, _, tag = target.partition("@")[0].rpartition("/")[2].partition(":")
    return name.lower() or "image", tag


def _purls(package: ScannedPackage) -> Iterator[PackageURL]:
    """Yield every package URL (purl) that scanners use for the package, since they compare purls as text."""
    if package.kind == "debian":
        # Trivy moves the epoch from the version into a qualifier.
        epoch, _, version = package.version.rpartition(":")
        system = family_of(package.ecosystem).lower()
        yield PackageURL("deb", system, package.name, package.version)
        yield PackageURL("deb", system, package.name, version, {"epoch": epoch})
    elif package.ecosystem == PYPI:
        name, version = package.spelled or (package.project, package.project_version)
        yield PackageURL("pypi", None, package.project, version)
        yield PackageURL("pypi", None, name.lower().replace("_", "-"), version)
    else:
        yield PackageURL("conda" if package.kind == "conda" else "generic", None, package.name, package.version)
