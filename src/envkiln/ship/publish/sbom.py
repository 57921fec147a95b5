"""Writes an image's software bill of materials (SBOM) in CycloneDX. It has no date, so it is reproducible."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.utils import canonicalize_name

from envkiln.base.secrets import without_credentials
from envkiln.image.oci import Image
from envkiln.judge.scan.contents.components import Component
from envkiln.model.lock import Lock, LockedSource
from envkiln.plan.slim_choice import without_slimmed_conda
from envkiln.ship.publish.purl import input_purl, purl, pypi_purl
from envkiln.ship.publish.sbom_models import model_components
from envkiln.spec.cell import Cell
from envkiln.spec.language.source import Source
from envkiln.spec.pip_sources import source_of

MEDIA_TYPE = "application/vnd.cyclonedx+json"
_TOOLS = {"components": [{"type": "application", "name": "envkiln"}]}

Json = dict[str, Any]


def sbom(cell: Cell, lock: Lock, image: Image, components: Sequence[Component]) -> Json:
    lock = without_slimmed_conda(cell, lock)
    components = [component for component in components if component.version or component.kind in ("os", "deb")]
    system = next(component for component in components if component.kind == "os")
    listed = [
        {"bom-ref": "os", "type": "operating-system", "name": system.name, "version": system.version},
        *_base(lock),
        *_debian(lock, components, system),
        *_conda(lock, components),
        *_python(lock, components),
        *_embedded(components),
        *(_source(source, source_of(cell, source)[1]) for source in lock.all_sources),
        *model_components(cell, lock),
    ]
    itself = purl("oci", cell.environment, image.digest, arch=cell.platform.architecture)
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, itself).urn,
        "version": 1,
        "metadata": {
            "tools": _TOOLS,
            "component": _component(itself, cell.name, image.digest, type="container"),
        },
        "components": listed,
        "dependencies": [*_dependencies(lock, {entry["bom-ref"] for entry in listed})],
    }


def is_ours(document: Json) -> bool:
    """Return whether envkiln wrote this SBOM. Other tools may attach their own to an image."""
    return bool(document.get("metadata", {}).get("tools") == _TOOLS)


def _base(lock: Lock) -> Iterator[Json]:
    if (parent := lock.extends) and parent.image:
        digest = f"sha256:{parent.image}"
        yield _component(
            purl("oci", parent.cell.partition(":")[0], digest), parent.cell, digest, parent.image, type="container"
        )
    if base := lock.base:
        yield _component(purl("oci", "base", base.digest), "base", base.digest, base.sha256, type="container")


def _debian(lock: Lock, components: Sequence[Component], system: Component) -> Iterator[Json]:
    """Yield the installed Debian packages. They come from dpkg's list, since the lock also has build-only tools."""
    hashes = {(deb.name, deb.version): deb.sha256 for deb in lock.debian}
    kind, distro = f"deb/{system.name}", f"{system.name}-{system.version}"
    for component in components:
        if component.kind == "deb":
            url = purl(
                kind,
                component.name,
                component.version,
                arch=component.architecture,
                distro=distro,
                upstream=component.source,
            )
            yield _component(
                url,
                component.name,
                component.version,
                hashes.get((component.name, component.version)),
                component.licences,
            )


def _conda(lock: Lock, components: Sequence[Component]) -> Iterator[Json]:
    locked = {input_purl(package): package for package in (*lock.conda, *lock.conda_cli)}.values()
    for package in (package for package in locked if not package.replaced_by):
        yield _component(
            input_purl(package), package.name, package.version, package.sha256, filter(None, [package.license])
        )
    found = {
        (component.name, component.version): component.licences for component in components if component.kind == "conda"
    }
    for name, version in sorted(found.keys() - {(package.name, package.version) for package in locked}):
        yield _component(purl("conda", name, version), name, version, None, found[name, version])


def _python(lock: Lock, components: Sequence[Component]) -> Iterator[Json]:
    """Yield the Python packages, including those that conda installed or that another package vendors.

    All of them get PyPI names, since advisories use those.
    """
    pinned = {input_purl(package): package for package in lock.pypi}
    found: dict[str, list[Component]] = {url: [] for url in pinned}
    for component in components:
        if component.kind == "pypi":
            found.setdefault(pypi_purl(component.name, component.version), []).append(component)
    for url, copies in sorted(found.items()):
        pin = pinned.get(url)
        name, version = (copies[0].name, copies[0].version) if copies else (pinned[url].name, pinned[url].version)
        licences = copies[0].licences if copies else ()
        yield _component(url, name, version, pin.sha256 if pin else None, licences, evidence=_evidence(copies))


def _embedded(components: Sequence[Component]) -> Iterator[Json]:
    found: dict[str, list[Component]] = {}
    for component in components:
        if component.kind in ("cargo", "golang", "npm"):
            found.setdefault(purl(component.kind, component.name, component.version), []).append(component)
    for url, copies in found.items():
        yield _component(url, copies[0].name, copies[0].version, evidence=_evidence(copies))


def _evidence(copies: Sequence[Component]) -> Json:
    return {"occurrences": [{"location": f"/{copy.path}"} for copy in copies]} if copies else {}


def _source(locked: LockedSource, spec: Source) -> Json:
    archive, address = locked.archive, spec.git or spec.url
    version = locked.commit or getattr(archive, "version", None)
    properties = [("origin", input_purl(archive))] if archive else []
    properties += [("patch", f"sha256:{patch}") for patch in locked.patches]
    link = {"type": "vcs" if locked.commit else "source-distribution", "url": _link_to(address or "")}
    return _component(
        purl("generic", locked.name, version),
        locked.name,
        version,
        archive.sha256 if archive else None,
        externalReferences=[link] if link["url"] else None,
        properties=[{"name": f"envkiln:{name}", "value": value} for name, value in properties],
    )


def _link_to(address: str) -> str | None:
    """Return the address without credentials, or None if it is not an HTTP(S) URL or contains a variable.

    A variable's value may be a secret, and an address with the unexpanded name is not valid.
    """
    bare = without_credentials(address.replace(" ", "%20"))
    is_plain = bare.startswith(("https://", "http://")) and "$" not in bare
    return quote(bare, safe="/:@%#[]!&'()*+,;=") if is_plain else None


def _dependencies(lock: Lock, known: set[str]) -> Iterator[Json]:
    conda = {package.name: input_purl(package) for package in lock.conda}
    python = {
        canonicalize_name(distribution.name): pypi_purl(distribution.name, distribution.version)
        for distribution in lock.provided
    }
    python |= {canonicalize_name(package.name): input_purl(package) for package in lock.pypi}
    needs = {conda[package.name]: [conda.get(name, "") for name in package.needs] for package in lock.conda}
    needs |= {
        input_purl(package): [python.get(canonicalize_name(name), "") for name in package.needs]
        for package in lock.pypi
    }
    for url, needed in needs.items():
        if url in known:
            yield {"ref": url, "dependsOn": sorted(known.intersection(needed))}


def _component(
    url: str, name: str, version: str | None, sha256: str | None = None, licences: Iterable[str] = (), **others: object
) -> Json:
    fields = {"bom-ref": url, "type": "library", "name": name, "version": version, "purl": url}
    hashes = [{"alg": "SHA-256", "content": sha256}] if sha256 else None
    whole = {**fields, "hashes": hashes, "licenses": _licences(list(licences)), **others}
    return {key: value for key, value in whole.items() if value}


def _licences(names: list[str]) -> list[Json]:
    """Return CycloneDX's `licenses` value, which must be either one SPDX expression or a list of names."""
    if len(names) == 1:
        with suppress(InvalidLicenseExpression):
            return [{"expression": canonicalize_license_expression(names[0])}]
    return [{"license": {"name": name}} for name in names]
