"""Built-in facts about frameworks and packages, for solving and checking. The YAML files here explain each field.

No fact affects the image of an existing lock, so facts can be added at any time.
"""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts
from envkiln.base.versions import major
from envkiln.model.editions import FrameworkNames

_HERE = Path(__file__).parent
NEEDS = _HERE / "needs.yaml"


@dataclass(frozen=True)
class Framework(FrameworkNames):
    pypi_cpu: str
    pypi_cuda: str
    libraries: tuple[str, ...] = ()
    on_its_index: tuple[str, ...] = ()

    def requirement(self, cuda: str | None) -> str:
        """Return the PyPI requirement, without a version, for a cell with this CUDA version, or for a CPU cell."""
        return self.pypi_cuda.format(major=major(cuda)) if cuda else self.pypi_cpu


@dataclass(frozen=True)
class KnownExtension:
    cuda_env: dict[str, str]
    against: tuple[str, ...]


@dataclass(frozen=True)
class ExtensionFacts:
    tools: tuple[str, ...]
    headers: tuple[str, ...]
    env: dict[str, str]
    cuda_env: dict[str, str]
    projects: dict[str, KnownExtension]


@dataclass(frozen=True)
class RuntimeTraits:
    checks_requirements: bool
    cdi_since_toolkit: str | None = None
    cdi_since: str | None = None
    zstd_since: str | None = None
    soci_v2_since: str | None = None


@dataclass(frozen=True)
class UndeclaredUse:
    below: int
    before: date
    why: str


@dataclass(frozen=True)
class BrokenReleases:
    versions: str
    python: str


@dataclass(frozen=True)
class HoldingFacts:
    broken: dict[str, BrokenReleases]
    always_new: tuple[str, ...]
    never_tied: tuple[str, ...]
    undeclared: dict[str, UndeclaredUse]


@cache
def holding_facts() -> HoldingFacts:
    return read_facts(_HERE / "holding.yaml", HoldingFacts)


@cache
def frameworks() -> dict[str, Framework]:
    return read_facts(_HERE / "frameworks.yaml", dict[str, Framework])


def framework_of(project: str) -> str | None:
    """Return the name of the framework that a PyPI project provides, such as pytorch for torch, or None."""
    plain = project.removesuffix("-cpu").removesuffix("-gpu")
    return next((name for name, framework in frameworks().items() if framework.distribution == plain), None)


@cache
def _odd_libraries() -> dict[str, str]:
    return read_facts(_HERE / "libraries.yaml", dict[str, str])


def debian_package_of(library: str) -> str | None:
    """Guess the Debian package that contains a shared library, from Debian's naming policy. It may not exist."""
    if library in _odd_libraries() or not (found := re.fullmatch(r"(lib[\w.+-]+?)\.so\.(\d+)", library)):
        return _odd_libraries().get(library)
    return f"{found[1]}{'-' if found[1][-1].isdigit() else ''}{found[2]}".lower().replace("_", "-")


@cache
def extension_facts() -> ExtensionFacts:
    return read_facts(_HERE / "extensions.yaml", ExtensionFacts)


@cache
def runtimes() -> dict[str, RuntimeTraits]:
    return read_facts(_HERE / "runtimes.yaml", dict[str, RuntimeTraits])


@cache
def builder_packages() -> dict[str, list[str]]:
    return read_facts(_HERE / "builders.yaml", dict[str, list[str]])
