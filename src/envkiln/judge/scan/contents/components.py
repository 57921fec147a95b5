"""Lists everything that an image's package metadata says is installed, for the scan and for the SBOM."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from envkiln.base.hashing import fingerprint
from envkiln.base.progress import Reporter
from envkiln.image.embedded import may_run
from envkiln.image.inventory import InstalledPackage, installed_packages
from envkiln.image.loan import on_trust, told
from envkiln.image.merged_tree import MergedTree
from envkiln.image.oci import Image
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.judge.audit.store import scanned_files, scanner_version
from envkiln.store.cache import Cache

_FORMAT = 6
_ARCHIVE = re.compile(r".*/(?P<name>[\w.]+)-(?P<version>\d[\w.!+]*)-(?:(?:[^/-]+-){2,3}[^/-]+\.whl|py\d[^/]*\.egg)")
_Files = MergedTree[ScannedFile]


class Component(NamedTuple):
    kind: Literal["os", "deb", "conda", "pypi", "cargo", "golang", "npm", "archive", "bundle"]
    """The component's type.

    An `archive` is a wheel or egg file that is not unpacked. A `bundle` is the folder of native libraries that
    auditwheel added to a wheel.
    """
    name: str
    version: str
    licences: list[str]
    path: str
    """The path of the component's metadata in the image."""
    architecture: str = ""
    source: str = ""
    """The Debian source package, as NAME or NAME@VERSION. Advisories refer to source packages."""
    channel: str = ""
    owner: str = ""
    """The metadata path of the conda or Debian package that installed this Python distribution."""
    maintainer: str = ""


def components_of(
    image: Image, cache: Cache, reporter: Reporter, files: Callable[[], _Files] | None = None
) -> list[Component]:
    """Return everything that the image's package metadata says is installed, from the cache if possible.

    A caller that already reads the image's files can pass `files`, to avoid a second read.
    """

    def read() -> bytes:
        if text := told(image.loans, name):
            return text
        return json.dumps(components_in(files() if files else scanned_files(image, cache, reporter))).encode()

    note = cache.ensure(
        "notes", on_trust(name := components_name(image), image.loans), lambda to: to.write_bytes(read())
    )
    return [Component(*load) for load in json.loads(note.read_bytes())]


def components_name(image: Image) -> str:
    return f"installed-{fingerprint(_FORMAT, scanner_version(), image.digest)}"


def components_in(tree: _Files) -> list[Component]:
    links = {path: tree.file(path) for path, file in tree.files.items() if file.kind == "link"}
    records = {path: file.records for path, file in (tree.files | links).items() if file and file.records}
    installed = list(installed_packages(records))
    return sorted(
        [*_system(tree), *_packages(tree, installed), *_archives(tree, installed), *_embedded(tree), *_bundles(tree)]
    )


def _system(tree: _Files) -> Iterator[Component]:
    text = found.text if (found := tree.file("/etc/os-release") or tree.file("/usr/lib/os-release")) else ""
    values = dict(re.findall(r"""^(\w+)=["']?([^"'\n]*)""", text, re.MULTILINE))
    yield Component("os", values.get("ID", "linux"), values.get("VERSION_ID", ""), [], "etc/os-release")


def _packages(tree: _Files, installed: Sequence[InstalledPackage]) -> Iterator[Component]:
    distributions = {package.record_path for package in installed if package.manager == "pip"}
    owners = {
        path: package.record_path[1:]
        for package in installed
        if package.manager != "pip"
        for path in distributions & package.files.keys()
    }
    for package in installed:
        record, path = package.record, package.record_path[1:]
        name, version, licences = record.name, record.version, list(record.licences)
        if package.manager == "dpkg":
            licences = list(found.licences) if (found := tree.file(f"/usr/share/doc/{name}/copyright")) else []
            deb = Component("deb", name, version, licences, path, record.architecture, record.source)
            yield deb._replace(maintainer=record.maintainer)
        elif package.manager == "conda":
            yield Component("conda", name, version, licences, path, channel=record.channel)
        else:
            yield Component("pypi", name, version, licences, path, owner=owners.get(package.record_path, ""))


def _archives(tree: _Files, installed: Sequence[InstalledPackage]) -> Iterator[Component]:
    """Yield the wheel and egg files that no package owns.

    Python and virtualenv ship old pip wheels as data, and those are left out.
    """
    for path in tree.files:
        named = path.endswith((".whl", ".egg")) and _ARCHIVE.fullmatch(path)
        if named and not any(path in package.files for package in installed):
            yield Component("archive", named["name"], named["version"], [], path[1:])


def _bundles(tree: _Files) -> Iterator[Component]:
    for folder in {path.partition(".libs/")[0] for path in tree.files if ".libs/" in path}:
        if named := re.fullmatch(r".*-packages/([^/]+)", folder):
            yield Component("bundle", named[1], "", [], f"{folder[1:]}.libs")


def _embedded(tree: _Files) -> Iterator[Component]:
    for path, file in tree.files.items():
        linked = file.binary.embedded if file.binary and may_run(path, is_executable=file.is_executable) else ()
        yield from (Component(*package, [], path[1:]) for package in (*file.embedded, *linked))
