"""What a layer is made from. A recipe's key is the hash of all that decides its bytes, and of no more."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from envkiln.archives.entry import Tree
from envkiln.hashing import compared_fields, fingerprint
from envkiln.lock.model import CondaPackage, Deb, Input, PyPIPackage
from envkiln.oci.image import Blob
from envkiln.spec.document import Text
from envkiln.spec.model import Account

POLICY = 1
"""Raise it with any change to envkiln that gives a recipe other bytes."""

CONDA_PREFIX = "/opt/conda"
SECOND_CONDA_PREFIX = "/opt/conda-forge"
"""For conda packages beside a base image's Python, which may itself be in /opt/conda."""
TOOLCHAIN_PREFIX = "/opt/toolchain"


@dataclass(frozen=True, eq=False)
class Recipe:
    label: str = field(compare=False)
    ships: bool = field(default=True, compare=False, kw_only=True)
    """False for tools, which only the sandbox sees and which are never compressed."""

    @cached_property
    def key(self) -> str:
        return fingerprint(POLICY, type(self).__name__, compared_fields(self))

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The files to download."""
        return ()

    @property
    def beneath(self) -> "Stack":
        """What is unpacked to make it."""
        return ()

    @cached_property
    def is_reproducible(self) -> bool:
        """Whether its key decides its bytes, so that another machine's layer is as good as ours."""
        return not (isinstance(self, Step) and self.network) and all(each.is_reproducible for each in self.beneath)


Stack = tuple[Recipe, ...]
"""Lowest first."""


@dataclass(frozen=True, eq=False)
class Foreign(Recipe):
    """A layer of a base image, which is taken as it is."""

    digest: str
    blob: Blob = field(compare=False)


@dataclass(frozen=True, eq=False)
class DebianFiles(Recipe):
    """Packages unpacked but not installed: enough to run a program, and ready at once."""

    debs: tuple[Deb, ...]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.debs


@dataclass(frozen=True, eq=False)
class Debian(DebianFiles):
    """Packages that dpkg installs on the layers `below`; with none below, a new system."""

    below: Stack = ()

    @property
    def beneath(self) -> Stack:
        return self.below


@dataclass(frozen=True)
class Python:
    """The interpreter that packages are installed for."""

    series: str
    interpreter: str
    prefix: str
    site_packages: str
    """Relative to the prefix."""
    compiler: str | None = None
    """The hash of the package or image whose Python writes bytecode, if any is wanted."""
    runtime: Stack = field(default=(), compare=False)


@dataclass(frozen=True, eq=False)
class Packages(Recipe):
    packages: tuple[CondaPackage | PyPIPackage, ...]
    python: Python | None
    """None if no package cares, so that cells with other Pythons share the layer."""
    prefix: str = CONDA_PREFIX

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.packages

    @property
    def beneath(self) -> Stack:
        return self.python.runtime if self.python and self.python.compiler else ()


@dataclass(frozen=True, eq=False)
class Hollow(Packages):
    """The records of packages whose files a source replaces, so that conda and pip miss nothing."""


@dataclass(frozen=True, eq=False)
class Code(Recipe):
    """A source's files with its patches applied."""

    archive: Input | None
    commit: str | None
    only: tuple[str, ...]
    content: str
    """The hash of the local files and of the patches."""
    local: Tree = field(compare=False)
    git: Text | None = field(compare=False)
    patches: tuple[Text, ...] = field(compare=False)
    patcher: Stack = field(compare=False)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (self.archive,) if self.archive else ()

    @property
    def beneath(self) -> Stack:
        return self.patcher


@dataclass(frozen=True, eq=False)
class Built(Recipe):
    """What a builder makes of some code."""

    name: Text
    code: Code
    builder: str
    args: tuple[str, ...]
    script: str | None
    env: Mapping[str, str]
    python: Python | None
    tools: Stack
    """The system, the toolchains, and the sources that come before this one."""
    against: tuple[CondaPackage | PyPIPackage, ...]
    packages: Stack = field(compare=False)
    """Holds `against`, in layers that the image has anyway where it can."""

    @property
    def beneath(self) -> Stack:
        return (self.code, *self.tools, *self.packages, *(self.python.runtime if self.python else ()))


@dataclass(frozen=True, eq=False)
class Merged(Recipe):
    parts: tuple[Built, ...]

    @property
    def beneath(self) -> Stack:
        return self.parts


@dataclass(frozen=True, eq=False)
class Files(Recipe):
    tree: Tree = field(compare=False)
    content: str
    """The hash of `tree`."""
    accounts: Mapping[Text, Account] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    """Made only if missing."""
    below: Stack = ()

    @property
    def beneath(self) -> Stack:
        return self.below


@dataclass(frozen=True, eq=False)
class State(Recipe):
    """What installers leave beside packages: the work of link scripts, the loader's cache, activation."""

    system: Stack
    below: Stack
    env: Mapping[str, str]

    @property
    def beneath(self) -> Stack:
        return self.below


@dataclass(frozen=True, eq=False)
class Step(Recipe):
    """What a `run` step changes."""

    script: Text
    env: Mapping[str, str]
    workdir: str
    network: bool
    below: Stack

    @property
    def beneath(self) -> Stack:
        return self.below
