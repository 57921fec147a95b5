"""An image's bill of materials, in CycloneDX. It holds no date, so one image always has the same."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name

from envkiln.lock.model import Lock, LockedSource
from envkiln.oci.image import Image
from envkiln.publish.installed import Installed
from envkiln.publish.purl import input_purl, purl, pypi_purl
from envkiln.secrets import redacted
from envkiln.spec.cell import Cell
from envkiln.spec.source import Source

MEDIA_TYPE = "application/vnd.cyclonedx+json"

Json = dict[str, Any]


def sbom(cell: Cell, lock: Lock, image: Image, installed: Sequence[Installed]) -> Json:
    system = next(each for each in installed if each.kind == "os")
    specs = {str(name): source for name, source in cell.spec.sources.items()}
    components = [
        {"bom-ref": "os", "type": "operating-system", "name": system.name, "version": system.version},
        *_base(lock),
        *_debian(lock, installed, system),
        *_conda(lock, installed),
        *_python(lock, installed),
        *_embedded(installed),
        *(_source(each, specs.get(each.name)) for each in lock.sources),
    ]
    itself = purl("oci", cell.environment, image.digest, arch=cell.platform.architecture)
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, itself).urn,
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "envkiln"}]},
            "component": _component(itself, cell.name, image.digest, type="container"),
        },
        "components": components,
        "dependencies": [*_dependencies(lock, {each["bom-ref"] for each in components})],
    }


def _base(lock: Lock) -> Iterator[Json]:
    if base := lock.base:
        yield _component(purl("oci", "base", base.digest), "base", base.digest, base.sha256, type="container")


def _debian(lock: Lock, installed: Sequence[Installed], system: Installed) -> Iterator[Json]:
    """By dpkg's list, since the lock also has the toolchains that stay out of the image."""
    hashes = {(each.name, each.version): each.sha256 for each in lock.debian}
    kind, distro = f"deb/{system.name}", f"{system.name}-{system.version}"
    for each in installed:
        if each.kind == "deb":
            url = purl(kind, each.name, each.version, arch=each.architecture, distro=distro, upstream=each.source)
            yield _component(url, each.name, each.version, hashes.get((each.name, each.version)), each.licences)


def _conda(lock: Lock, installed: Sequence[Installed]) -> Iterator[Json]:
    for each in lock.conda:
        yield _component(input_purl(each), each.name, each.version, each.sha256, filter(None, [each.license]))
    found = {(each.name, each.version): each.licences for each in installed if each.kind == "conda"}
    for name, version in sorted(found.keys() - {(each.name, each.version) for each in lock.conda}):
        yield _component(purl("conda", name, version), name, version, None, found[name, version])


def _python(lock: Lock, installed: Sequence[Installed]) -> Iterator[Json]:
    """Also those that conda installs or that a package vendors, since advisories name them as on PyPI."""
    pinned = {input_purl(each): each for each in lock.pypi}
    found: dict[str, list[Installed]] = {url: [] for url in pinned}
    for each in installed:
        if each.kind == "pypi":
            found.setdefault(pypi_purl(each.name, each.version), []).append(each)
    for url, copies in sorted(found.items()):
        pin = pinned.get(url)
        name, version = (copies[0].name, copies[0].version) if copies else (pinned[url].name, pinned[url].version)
        licences = copies[0].licences if copies else ()
        yield _component(url, name, version, pin.sha256 if pin else None, licences, evidence=_evidence(copies))


def _embedded(installed: Sequence[Installed]) -> Iterator[Json]:
    found: dict[str, list[Installed]] = {}
    for each in installed:
        if each.kind in ("cargo", "golang", "npm"):
            found.setdefault(purl(each.kind, each.name, each.version), []).append(each)
    for url, copies in found.items():
        yield _component(url, copies[0].name, copies[0].version, evidence=_evidence(copies))


def _evidence(copies: Sequence[Installed]) -> Json:
    return {"occurrences": [{"location": f"/{each.path}"} for each in copies]} if copies else {}


def _source(locked: LockedSource, spec: Source | None) -> Json:
    archive, address = locked.archive, spec and (spec.git or spec.url)
    version = locked.commit or getattr(archive, "version", None)
    properties = [("origin", input_purl(archive))] if archive else []
    properties += [("patch", f"sha256:{each}") for each in locked.patches]
    link = {"type": "vcs" if locked.commit else "source-distribution", "url": redacted(address or "")}
    return _component(
        purl("generic", locked.name, version),
        locked.name,
        version,
        archive.sha256 if archive else None,
        externalReferences=[link] if link["url"].startswith(("https://", "http://")) else None,
        properties=[{"name": f"envkiln:{name}", "value": value} for name, value in properties],
    )


def _dependencies(lock: Lock, known: set[str]) -> Iterator[Json]:
    conda = {each.name: input_purl(each) for each in lock.conda}
    python = {canonicalize_name(each.name): pypi_purl(each.name, each.version) for each in lock.provided}
    python |= {canonicalize_name(each.name): input_purl(each) for each in lock.pypi}
    needs = {conda[each.name]: [conda.get(name, "") for name in each.needs] for each in lock.conda}
    needs |= {input_purl(each): [python.get(canonicalize_name(name), "") for name in each.needs] for each in lock.pypi}
    for url, needed in needs.items():
        yield {"ref": url, "dependsOn": sorted(known.intersection(needed))}


def _component(
    url: str, name: str, version: str | None, sha256: str | None = None, licences: Iterable[str] = (), **others: object
) -> Json:
    fields = {"bom-ref": url, "type": "library", "name": name, "version": version, "purl": url}
    hashes = [{"alg": "SHA-256", "content": sha256}] if sha256 else None
    whole = {**fields, "hashes": hashes, "licenses": _licences(list(licences)), **others}
    return {key: value for key, value in whole.items() if value}


def _licences(names: list[str]) -> list[Json]:
    """The schema takes either one SPDX expression or any number of names."""
    if len(names) == 1:
        with suppress(InvalidLicenseExpression):
            return [{"expression": canonicalize_license_expression(names[0])}]
    return [{"license": {"name": name}} for name in names]
