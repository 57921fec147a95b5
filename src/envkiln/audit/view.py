"""An image as the rules see it. Each fact is worked out once, when a rule first asks."""

import fnmatch
import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Literal

from envkiln.audit.binary import Binary
from envkiln.audit.contents import File
from envkiln.audit.elf import PROCESSORS
from envkiln.audit.loader import Link, Loader
from envkiln.audit.packages import Package, packages_among
from envkiln.audit.subject import Subject
from envkiln.audit.tree import Tree
from envkiln.facts import facts

Role = Literal["program", "extension", "library", "other"]
"""A program on PATH; a Python extension; a library where the loader looks; or a plugin, a helper or data."""

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_EXTENSION = re.compile(r"\.(cpython-[^/.]+|abi3)\.so$")
_PYTHON = re.compile(r"(.*)/lib(?:64)?/(python\d+(?:\.\d+)?t?)/")


def is_listed(topic: str, text: str) -> bool:
    """Whether a list of globs in facts/audit.yaml has it."""
    return bool(_pattern(topic).match(text))


@cache
def _pattern(topic: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, facts("audit")[topic])))


class View:
    def __init__(self, subject: Subject, scans: Sequence[Mapping[str, File]]) -> None:
        self.subject, self.env, self.scans = subject, subject.env, scans
        self.tree = Tree(scans)
        self.loader = Loader(self.tree, subject.env, subject.architecture)

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """Those for the image's own processor that something may load."""
        return {
            path: file.binary
            for path, file in self.tree.files.items()
            if file.binary
            and PROCESSORS[file.binary.elf.machine] == self.subject.architecture
            and not is_listed("dormant", path)
        }

    @cached_property
    def links(self) -> dict[str, list[Link]]:
        """For each binary, all that loading it needs."""
        return {path: self.loader.links(path, self.python_of(path)) for path in self.binaries}

    @cached_property
    def packages(self) -> list[Package]:
        records = {path: file for path, file in self.tree.files.items() if file.record}
        return list(packages_among({path: file for path, file in records.items() if not is_listed("dormant", path)}))

    @cached_property
    def owners(self) -> dict[str, Package]:
        """Where conda or dpkg installed a Python distribution, they count as the owner."""
        ordered = sorted(self.packages, key=lambda package: package.manager != "pip")
        return {path: package for package in ordered for path in package.files}

    @cached_property
    def distributions(self) -> list[Package]:
        return [each for each in self.packages if each.manager == "pip"]

    @cached_property
    def programs(self) -> set[str]:
        """The real paths of what a name on PATH, or the image's command, starts."""
        found: dict[str, str] = {}
        for folder in self.env.get("PATH", _DEFAULT_PATH).split(":"):
            for name in self.tree.names_in(folder) if folder.startswith("/") else ():
                if (file := self.tree.file(f"{folder}/{name}")) and file.is_executable:
                    found.setdefault(name, f"{folder}/{name}")
        named = [*found.values(), *self.subject.command[:1], *facts("audit")["system_programs"]]
        return {real for path in named if (real := self.tree.resolve(path))}

    @cached_property
    def library_folders(self) -> set[str]:
        prefixes = {f"{each.folder}/lib" for each in self.packages if each.manager == "conda"}
        folders = [*self.loader.library_path, *self.loader.defaults, "/usr/local/lib", *prefixes]
        return {real for folder in folders if (real := self.tree.resolve(folder))}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The libraries that go by a name, as a file, a link or a soname."""
        named: dict[str, dict[str, None]] = {}
        for path, file in self.tree.files.items():
            if (file.binary or file.target) and ".so" in path and (real := self.tree.resolve(path)) in self.binaries:
                for name in (posixpath.basename(path), self.binaries[real].elf.soname):
                    named.setdefault(name, {})[real] = None
        return {name: list(paths) for name, paths in named.items()}

    def role(self, path: str) -> Role:
        if is_listed("optional_binaries", path):
            return "other"
        if path in self.programs:
            return "program"
        binary = self.tree.files[path].binary
        if _EXTENSION.search(path) or (
            binary and binary.is_python_module and "-packages/" in path and path.endswith(".so")
        ):
            return "extension"
        return "library" if posixpath.dirname(path) in self.library_folders else "other"

    def python_of(self, path: str) -> str | None:
        """The interpreter that would load a file in its library folder."""
        match = _PYTHON.match(path)
        return self.tree.resolve(f"{match[1]}/bin/{match[2]}") if match and ".so" in posixpath.basename(path) else None

    def is_conda(self, path: str) -> bool:
        return path.startswith(self._conda_prefixes)

    def is_pips(self, package: Package) -> bool:
        """Whether it is a Python distribution that neither conda nor dpkg installed."""
        return package.manager == "pip" and self.owners.get(package.record, package) is package

    def of_package(self, path: str) -> str:
        """Words to put after a path."""
        owner = self.owners.get(path) or self.owners.get(path.removeprefix("/usr"))
        return f" (of {owner})" if owner else ""

    @cached_property
    def _conda_prefixes(self) -> tuple[str, ...]:
        return tuple({f"{each.folder}/" for each in self.packages if each.manager == "conda" and each.folder != "/usr"})
