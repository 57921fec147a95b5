"""Lists the modules, extensions, libraries and programs of an installed package, for `envkiln test` to try."""

import re
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename

from packaging.utils import canonicalize_name

_MODULE = re.compile(r"((?:[A-Za-z]\w*/)*[A-Za-z]\w*)/__init__\.py|([A-Za-z]\w*)(?:\.py|\.(?:cpython-|abi3)[\w-]*\.so)")
_PUBLIC = re.compile(r"((?:[A-Za-z]\w*/)+[A-Za-z]\w*)(?:/__init__)?\.py")
_EXTENSION = re.compile(r"([\w/]+)\.(?:cpython-[\w-]+|abi3)\.so")
_OF_OTHER_SYSTEMS = (".cmd", ".bat", ".ps1", ".exe", ".dll", ".vbs", ".csh", ".fish", ".zsh", ".nu", ".xsh")
_STRAYS = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "setup", "scripts"}
_NOT_FOR_USERS = re.compile(r"(^|\.)(conftest|main|test_\w+|demos?|tools|vendored|externals?|third_party)(\.|$)")


@dataclass(frozen=True)
class TestedPackage:
    name: str
    site_packages: str
    files: tuple[str, ...]
    """The absolute paths of the package's files."""
    has_extras: bool = False

    @cached_property
    def tops(self) -> list[str]:
        """Return the package's top-level modules. If one is named like the package, return only that one."""
        found = filter(None, map(_MODULE.fullmatch, self._paths))
        tops: list[str] = []
        for module in sorted({(match[1] or match[2]).replace("/", ".") for match in found}):
            if module.partition(".")[0] not in _STRAYS and not (tops and module.startswith(f"{tops[-1]}.")):
                tops.append(module)
        return [module for module in tops if canonicalize_name(module) == canonicalize_name(self.name)] or tops

    @property
    def submodules(self) -> list[str]:
        """Return the package's public submodules, with the least nested first."""
        names = {found[1].replace("/", ".") for path in self._paths if (found := _PUBLIC.fullmatch(path))}
        own = (name for name in names if name.startswith(tuple(f"{top}." for top in self.tops)))
        public = (name for name in own if _STRAYS.isdisjoint(name.split(".")) and not _NOT_FOR_USERS.search(name))
        return sorted(public, key=lambda name: (name.count("."), name))

    @property
    def extensions(self) -> list[str]:
        names = (found[1].replace("/", ".") for path in self._paths if (found := _EXTENSION.fullmatch(path)))
        return [name for name in names if _STRAYS.isdisjoint(name.split("."))]

    @property
    def libraries(self) -> list[str]:
        """Return the package's shared libraries.

        Skip those that auditwheel bundled, since the other binaries load them.
        """
        paths = (path for path in self._paths if path.endswith(".so") and not _EXTENSION.fullmatch(path))
        return [f"{self.site_packages}/{path}" for path in paths if ".libs/" not in path]

    @property
    def commands(self) -> list[str]:
        folder = f"{self.site_packages.partition('/lib')[0]}/bin/"
        paths = (path for path in self.files if re.fullmatch(rf"{re.escape(folder)}\w[\w.-]*", path))
        return sorted(
            (path for path in paths if not path.lower().endswith(_OF_OTHER_SYSTEMS)), key=self.is_side_command
        )

    def is_side_command(self, path: str) -> bool:
        """Return whether a command is a secondary one.

        A main command is named like the package or its module, as `aws` is in awscli.
        """
        command, package, *tops = (
            re.sub(r"[\W_]", "", name).lower() for name in (basename(path), self.name, *self.tops)
        )
        return bool(tops) and not package.startswith(command) and command not in tops

    @cached_property
    def _paths(self) -> list[str]:
        start = f"{self.site_packages}/"
        return sorted(path.removeprefix(start) for path in self.files if path.startswith(start))
