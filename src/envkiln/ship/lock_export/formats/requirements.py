"""A requirements file.

On Linux it lists only the image's packages, so it can be installed on top of the conda export.
"""

from pathlib import Path
from urllib.parse import quote

from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from envkiln.base.globs import is_among
from envkiln.model.facts import frameworks
from envkiln.ship.lock_export.context import LockExport, relative_path
from envkiln.ship.lock_export.distributions import DirectRelease, python_distributions
from envkiln.ship.lock_export.releases import IndexRelease
from envkiln.ship.lock_export.systems import LINUX, SYSTEMS, marker_for, systems_of_file
from envkiln.store.fetch import mirrors

FILE = "requirements.txt"
NAME_PATTERN = r"(?!.*\.toml$).+"


def text(export: LockExport) -> str:
    found = python_distributions(export)
    on_linux = [str(release) for release in found.added if "linux" in release.systems]
    export.warn_of(on_linux, "on Linux without conda, export `pylock` instead, since the indexes' wheels also need")
    elsewhere = (release.only_on(SYSTEMS - LINUX) for release in found.added)
    releases = [*found.indexed, *(release for release in elsewhere if release.systems)]
    # pip checks the hashes of all lines or of none.
    unhashable = [release.name for release in found.direct if not release.sha256]
    export.warn_of(
        unhashable,
        "the file has no hashes, since pip can't check hashes in a file that also has these repositories or folders",
    )
    writer = _RequirementWriter(export, found.preinstalled, has_hashes=not unhashable)
    lines = [*map(writer.indexed, releases), *map(writer.direct, found.direct)]
    head = [
        f"# {export.title}",
        f"# Install it for Python {export.cell.python_series} with: pip install --no-deps -r FILE",
        *_default_index(export),
        *(f"--find-links {page}" for page in sorted(writer.pages)),
    ]
    return "".join(f"{line}\n" for line in (*head, *sorted(lines)))


def _default_index(export: LockExport) -> list[str]:
    if not export.cell.spec.pip.uses_indexes:
        return ["--no-index"]
    index = mirrors.index_urls(())[-1]
    return [] if index.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/") else [f"--index-url {export.public(index)}"]


class _RequirementWriter:
    def __init__(self, export: LockExport, preinstalled: dict[str, Version], has_hashes: bool) -> None:
        self._export, self._preinstalled, self._has_hashes = export, preinstalled, has_hashes
        self.pages: set[str] = set()
        """The index pages to list as `--find-links`, one for each project.

        With a whole extra index, pip and uv would also take other projects from that index.
        """

    def indexed(self, release: IndexRelease) -> str:
        first, had = release.files[0], self._preinstalled.get(release.name)
        hashes = [file.hashes["sha256"] for file in release.files]
        # Without hashes, only a direct URL stops a package of the same name on the default index from being used.
        is_at_risk = not self._has_hashes and not had and not release.version.local
        if not release.is_on_default_index and (is_at_risk or first.url.startswith("file:")):
            systems = release.systems & systems_of_file(first.name)
            if systems != release.systems:
                self._export.warn(
                    f"{release.name} is pinned to the URL of its Linux file; export `pylock` to cover other systems"
                )
            return self._line(self._file(release.name, first.url, hashes[0]), systems, hashes[:1])
        if not release.is_on_default_index:
            self.pages.add(self._export.public(first.page))
        return self._line(f"{release.name}=={self._versions(release, had)}", release.systems, hashes)

    def direct(self, release: DirectRelease) -> str:
        direct = release.direct
        if release.sha256:
            line = self._file(release.name, release.address, release.sha256, direct.subdirectory)
            return self._line(line, release.systems, [release.sha256])
        if direct.kind == "folder":
            folder = relative_path(f"{release.address}/{direct.subdirectory}", Path()) or ""
            # pip needs quotes around a path with a space, and uv reads quotes as part of the path, so use a file: URL.
            editable = folder if quote(folder) == folder else f"file:{quote(folder)}"
            return f"-e {editable}" if direct.is_editable else folder
        inside = f"#subdirectory={direct.subdirectory}" if direct.subdirectory else ""
        address = f"git+{self._export.public(release.address)}@{release.commit}{inside}"
        # Older versions of pip refuse a name before an address with no host.
        return address if address.startswith("git+file:") else f"{release.name} @ {address}"

    def _versions(self, release: IndexRelease, had: Version | None) -> str:
        """Return the version to write after `==` in a requirements file.

        It must also match the version that conda installed (`had`), or pip would replace conda's build. conda's torch
        may report a version such as 2.5.1.post303 or 1.11.0a0.
        """
        if had and (had != release.version or is_among(release.name, frameworks()["pytorch"].on_its_index)):
            return f"{release.version.base_version}.*" if not release.version.is_prerelease else release.version.public
        return str(release.version)

    def _file(self, name: str, address: str, sha256: str, subdirectory: str = "") -> str:
        # pip and uv both resolve a relative path from the current folder.
        if not subdirectory and (path := relative_path(address, Path())):
            return path
        options = [f"subdirectory={subdirectory}"] if subdirectory else []
        if not self._has_hashes:
            options.append(f"sha256={sha256}")
        return f"{name} @ {self._export.public(address)}" + (f"#{'&'.join(options)}" if options else "")

    def _line(self, requirement: str, systems: frozenset[str], hashes: list[str]) -> str:
        marker = marker_for(systems)
        options = [f"--hash=sha256:{digest}" for digest in sorted(hashes)] if self._has_hashes else []
        return " \\\n    ".join([f"{requirement} ; {marker}" if marker else requirement, *options])
