"""Lists the possible replacements for one conda line of an imported file, the closest match first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import rattler
from packaging.utils import canonicalize_name

from envkiln.base.addresses import is_address
from envkiln.base.globs import is_among
from envkiln.base.versions import series
from envkiln.lock.conda.solver import admits, match_spec, spec_name
from envkiln.lock.pip.finder import installable
from envkiln.lock.pip.solver import PipSolver
from envkiln.model.channels import DEFAULT_CHANNEL, channel_name
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text

_MOST_SERIES = 3


class Substitute(NamedTuple):
    """A replacement for a conda line: another conda line, a pip line, or neither, which leaves the package out."""

    conda: CondaLine | None = None
    pip: Text | None = None
    changes_version: bool = False


class Substitutes:
    def __init__(
        self, line: CondaLine, records: Sequence[rattler.RepoDataRecord], translation: Translation, pip: PipSolver
    ) -> None:
        self.line, self._records, self._translation, self._pip = line, records, translation, pip
        self._file = translation.file
        self.project = self._file.rules.imports.pypi_names.get(line.name) or str(canonicalize_name(line.name))
        self._usable = [record for record in records if self._is_for_the_cells_python(record)]

    @property
    def is_for_python(self) -> bool:
        """Whether the conda package is a Python package.

        If it isn't, as with git and ffmpeg, the PyPI project of the same name is unrelated.
        """
        if self.line.name in self._file.rules.imports.pypi_names or self.line.build.startswith("py"):
            return True
        if not self._records:
            return self._translation.channels == [DEFAULT_CHANNEL] and not self.line.build
        return any(spec_name(spec) == "python" for spec in self._records[-1].depends) and self.line.name != "python"

    @property
    def _may_come_from_pypi(self) -> bool:
        """Whether it is safe to install the package from PyPI instead of conda.

        It is not safe if the package may belong to a private channel, since anyone can publish that name on PyPI.
        """
        rules = self._file.rules.imports
        public = [DEFAULT_CHANNEL, *(name for names in rules.replaced_channels.values() for name in names)]
        has_private_channel = rules.keeps_names_private and any(
            is_address(channel) and not is_among(channel_name(channel), public)
            for channel in self._translation.channels
        )
        is_public = any(channel_name(str(record.channel)) == DEFAULT_CHANNEL for record in self._records)
        is_known = self.line.name in rules.pypi_names or is_among(self.line.name, rules.tied_to_torch)
        return self.is_for_python and (not has_private_channel or is_known or (is_public and not self.line.channel))

    def has_another_hash(self) -> bool:
        return bool(self.line.keys) and not self._is_listed(self.line) and self._is_listed(self.line._replace(keys=()))

    def __iter__(self) -> Iterator[Substitute]:
        line = self.line
        yield from (Substitute(one) for one in dict.fromkeys([line, line.in_any_build()]) if self._is_listed(one))
        if self._may_come_from_pypi and (requirement := self._on_pypi()):
            yield Substitute(pip=requirement)
        if self._file.declared.is_lock:
            return
        yield from (Substitute(line.at(version), changes_version=True) for version in self._other_versions())
        if self._file.is_export:
            if self._usable and line.name != "python":
                yield Substitute(line.at(""), changes_version=True)
            if self._may_come_from_pypi and self._pip.listed(self.project):
                yield Substitute(pip=Text(self.project, line.origin), changes_version=True)
            if not self.is_for_python or self._records:
                yield Substitute(changes_version=True)

    def _is_listed(self, line: CondaLine) -> bool:
        return any(map(match_spec(line.text).matches, self._usable))

    def _is_for_the_cells_python(self, record: rattler.RepoDataRecord) -> bool:
        needs = (spec for spec in record.depends if spec.startswith("python "))
        python = series(self._translation.axes["python"])
        return all(admits(spec, f"{python}.0") or admits(spec, f"{python}.99") for spec in needs)

    def _on_pypi(self) -> Text | None:
        """Return a pip requirement for the same versions, or None if PyPI has no suitable file.

        The file must be a wheel, unless conda's builds are all noarch, which shows that nothing needs compiling.
        """
        is_compiled = any(record.subdir != "noarch" for record in self._records)
        if (asked := self.line.specifiers) is not None:
            listed = installable(self._pip.listed(self.project), self._pip.python)
            if any(asked.contains(one.version) and (one.is_wheel or not is_compiled) for one in listed):
                return Text(f"{self.project}{asked}", self.line.origin)
        return None

    def _other_versions(self) -> Iterator[str]:
        """Yield constraints to try instead of the pinned version: its own major.minor, then newer, then older ones."""
        if not self.line.pinned:
            return
        wanted, own = rattler.Version(self.line.pinned), series(self.line.pinned)
        versions = sorted({record.version for record in self._usable if not record.version.is_dev})
        later = [str(version) for version in versions if version > wanted]
        nearest = [*later, *(str(version) for version in reversed(versions) if version < wanted)]
        if same := [version for version in nearest if series(version) == own]:
            yield f"=={same[0]}"
            yield from [f"={own}"] if same[1:] else []
        if self.line.name == "python":
            return
        if not self._file.is_export:
            # The user chose this version, so replace it only if it has left the channel, and keep its major version. A
            # version that conflicts, or that is newer than all others, is a mistake that the user should see.
            is_gone = later and not any(admits(self.line.text, str(record.version)) for record in self._records)
            nearest = [version for version in nearest if is_gone and version.split(".")[0] == own.split(".")[0]]
        others = dict.fromkeys(series(one) if "." in one else one for one in nearest if series(one) != own)
        yield from (f"={other}" for other in list(others)[:_MOST_SERIES])
