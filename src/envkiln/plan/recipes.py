"""Defines the recipes, which describe a layer's inputs.

A recipe's key hashes exactly what decides the layer's bytes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.hashing import hard_links
from envkiln.base.hashing import compared_fields, fingerprint
from envkiln.base.platforms import PLATFORMS
from envkiln.image.oci import Blob
from envkiln.model.editions import Edition
from envkiln.model.lock import CondaPackage, Deb, Input, PyPIPackage
from envkiln.model.ordinary_system import SCRIPTS, nss_module_file
from envkiln.model.paths import CONDA_PREFIX, TOOLCHAIN_PREFIX, PythonPaths
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Account

KEY_VERSION = 1
"""A constant in every layer's cache key. Never change it: released caches and release manifests store keys.

To make a layer's bytes differ, add a recipe class or a field.
"""
COMPILE_WORKER = "scripts/compile_worker.py"
STAND_IN = b"envkiln's stand-in for the file "
"""The text that replaces a project's modules in a `StandInBuild`.

It is not valid Python or configuration, so a build backend that parses it fails.
"""


@dataclass(frozen=True, eq=False)
class Recipe:
    """The inputs of one layer.

    The key hashes `kind` and the names and values of the compared fields, so none of those may be renamed.
    """

    kind: ClassVar[str]
    label: str = field(compare=False)
    edition: Edition = field(compare=False)
    """The edition's rules. Two editions share a layer unless its scripts or the rules for making it differ."""
    ships: bool = field(default=True, compare=False, kw_only=True)
    """Whether the layer goes into the image. Build tools don't: only the sandbox sees them, uncompressed."""

    @cached_property
    def key(self) -> str:
        return fingerprint(KEY_VERSION, self.kind, compared_fields(self), *self.edition.key_parts(*self.scripts))

    @property
    def scripts(self) -> tuple[str, ...]:
        """The edition's scripts that run when the layer is made."""
        return ()

    @property
    def runs_code(self) -> bool:
        """Whether making the layer always needs a sandbox."""
        compiles = isinstance(self, PackageLayer) and bool(self.scripts)
        return compiles or isinstance(self, InstalledDebs | SourceBuild | SdistLayer | RunStep)

    @property
    def holds_only_packages(self) -> bool:
        """Whether the layer can't contain the user's files or variables, and so may be uploaded before the gate."""
        return False

    @property
    def holds_bulk_data(self) -> bool:
        """Whether the layer is for data such as model weights, whose incompressible blocks are stored uncompressed."""
        return False

    @property
    def hard_links(self) -> list[list[str]]:
        """The groups of paths that are hard links to one file.

        They change the layer's blob but not its files, and the keys of envkiln's first version don't include them.
        """
        return []

    @property
    def inputs(self) -> tuple[Input, ...]:
        """The pinned files that must be downloaded to make this layer."""
        return ()

    @property
    def beneath(self) -> "Stack":
        """The layers that must be unpacked to make this layer."""
        return ()

    @cached_property
    def is_reproducible(self) -> bool:
        """Whether equal keys give equal bytes, so that a layer built on another machine can be reused."""
        return not (isinstance(self, RunStep) and self.network) and all(lower.is_reproducible for lower in self.beneath)


Stack = tuple[Recipe, ...]
"""A sequence of layers, lowest first."""


class _OnLowerLayers:
    below: Stack

    @property
    def beneath(self) -> Stack:
        return self.below


@dataclass(frozen=True, eq=False)
class BaseLayer(Recipe):
    """A layer of a base image, which is used unchanged."""

    kind = "Foreign"
    digest: str
    blob: Blob = field(compare=False)


@dataclass(frozen=True, eq=False)
class UnpackedDebs(Recipe):
    """Debian packages that are unpacked but not installed, which is fast and is enough to run a program."""

    kind = "DebianFiles"
    debs: tuple[Deb, ...]

    @property
    def holds_only_packages(self) -> bool:
        return True

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.debs


@dataclass(frozen=True, eq=False)
class PartlyUnpackedDebs(UnpackedDebs):
    kind = "SomeDebianFiles"
    without: tuple[str, ...]
    """Globs of the files that are left out."""


@dataclass(frozen=True, eq=False)
class InstalledDebs(_OnLowerLayers, UnpackedDebs):
    """Debian packages that dpkg installs on top of `below`. If `below` is empty, they form a new system."""

    kind = "Debian"
    below: Stack = ()

    @property
    def scripts(self) -> tuple[str, ...]:
        return ("scripts/debian-add.sh" if self.below else "scripts/debian-bootstrap.sh",)


@dataclass(frozen=True, eq=False)
class InstalledDebsWithOwners(InstalledDebs):
    """Installed Debian packages whose scripts can `chown` files, for example to an account that the package adds."""

    kind = "DebianWithOwners"


@dataclass(frozen=True)
class Python(PythonPaths):
    compiler: str | None = None
    """The hash of the package or image whose Python compiles the bytecode, or None for no bytecode."""
    runtime: Stack = field(default=(), compare=False)
    inherited: Stack = field(default=(), compare=False)
    """The parent's large layers that contain the same Python, used if the mirrors no longer have that package."""

    def compiles(self, path: str) -> bool:
        """Return whether the file at `path`, relative to the prefix, gets bytecode."""
        is_a_module = path.endswith(".py") and path.startswith((f"lib/python{self.series}", self.site_packages))
        return bool(self.compiler and is_a_module)

    @property
    def key_parts(self) -> tuple[str | None, ...]:
        """The values that, together with the source files, determine the bytecode."""
        return (self.compiler,)


@dataclass(frozen=True, kw_only=True)
class SelectivePython(Python):
    uncompiled: str
    """A regular expression for the modules that get no bytecode."""

    def compiles(self, path: str) -> bool:
        return super().compiles(path) and not re.fullmatch(self.uncompiled, path)

    @property
    def key_parts(self) -> tuple[str | None, ...]:
        return self.compiler, self.uncompiled


@dataclass(frozen=True, eq=False)
class PackageLayer(Recipe):
    kind = "Packages"
    packages: tuple[CondaPackage | PyPIPackage, ...]
    python: Python | None
    """The target Python. None if no package depends on it, so that cells with different Pythons share the layer."""
    prefix: str = CONDA_PREFIX

    @property
    def holds_only_packages(self) -> bool:
        """False if any wheel was requested by path or URL, since that wheel may be the user's own code."""
        return not any(isinstance(package, PyPIPackage) and package.asked for package in self.packages)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.packages

    @property
    def beneath(self) -> Stack:
        return self.python.runtime if self.python and self.python.compiler else ()

    @property
    def scripts(self) -> tuple[str, ...]:
        return (COMPILE_WORKER,) if self.python and self.python.compiler else ()


@dataclass(frozen=True, eq=False)
class StreamedPackageLayer(PackageLayer):
    """A layer of packages that is written straight from their archives, in archive order.

    It reuses a wheel's deflate streams and a conda package's bytecode. conda's records include each file's hash, which
    the audit uses to find two packages that install the same path.
    """

    kind = "StreamedPackages"


@dataclass(frozen=True, eq=False)
class MetadataOnlyLayer(PackageLayer):
    """A layer with only the metadata of packages that were replaced, for example by a build from source.

    conda and pip then still see them as installed.
    """

    kind = "Hollow"


@dataclass(frozen=True, eq=False)
class Removal(_OnLowerLayers, Recipe):
    """A layer of whiteouts that removes packages from the layers `below`."""

    kind = "Removal"
    conda: tuple[str, ...]
    prefix: str
    wheels: tuple[str, ...]
    site_packages: str
    below: Stack


@dataclass(frozen=True, eq=False)
class SourceCode(Recipe):
    """A source's files with its patches applied."""

    kind = "Code"
    archive: Input | None
    commit: str | None
    only: tuple[str, ...]
    content: str
    """The hash of the local files and of the patches."""
    local: Tree = field(compare=False)
    git: Text | None = field(compare=False)
    url: Text | None = field(compare=False)
    patches: tuple[Text, ...] = field(compare=False)
    patcher: Stack = field(compare=False)

    @property
    def inputs(self) -> tuple[Input, ...]:
        return (self.archive,) if self.archive else ()

    @property
    def beneath(self) -> Stack:
        return self.patcher


def code_hash(tree_hash: str, patch_hashes: Sequence[str]) -> str:
    return fingerprint(tree_hash, patch_hashes)


@dataclass(frozen=True, eq=False)
class SourceBuild(Recipe):
    """The files that result from building a source."""

    kind = "Built"
    name: Text
    code: SourceCode
    builder: str
    args: tuple[str, ...]
    script: str | None
    env: Mapping[str, str]
    python: Python | None
    tools: Stack
    """The layers that the build runs on: the system, the toolchains and the sources built before this one."""
    against: tuple[CondaPackage | PyPIPackage, ...]
    packages: Stack = field(compare=False)
    """The layers that provide the packages in `against`. The image's own layers are reused where possible."""
    secrets: tuple[Text, ...] = field(default=(), compare=False)
    """The names of the host's environment variables that the build receives as secrets."""
    sees_dev_packages: bool = field(default=False, compare=False)
    """Whether the cell's `-dev` packages are available to the build. This affects only the text of a hint."""

    @property
    def scripts(self) -> tuple[str, ...]:
        builder = () if self.script else (f"builders/{self.builder}.sh",)
        return ("builders/around.sh", *builder, *([COMPILE_WORKER] if self.python else []))

    @property
    def beneath(self) -> Stack:
        return (self.code, *self.tools, *self.packages, *(self.python.runtime if self.python else ()))

    @property
    def python_env(self) -> dict[str, str]:
        if not (python := self.python):
            return {}
        return {
            "PYTHON": python.interpreter,
            "SITE_PACKAGES": f"{python.prefix}/{python.site_packages}",
            "PYTHONPATH": f"{TOOLCHAIN_PREFIX}/{python.site_packages}",
        }


def stand_in_for(path: str) -> bytes:
    return b"%s%s\n" % (STAND_IN, fingerprint(path).encode())


@dataclass(frozen=True, eq=False)
class StandInBuild(SourceBuild):
    """A build of a local project with placeholder text in its modules, which reveals where each is installed.

    After an edit, the real modules can be put at those paths without running the build backend again.
    """

    kind = "BuiltWithStandIns"
    paths: frozenset[str] = field(default=frozenset(), compare=False)


@dataclass(frozen=True, eq=False)
class ProjectPart(Recipe):
    """One layer of a local Python project that is split over several.

    It has the installed copies of the project files in `files` or, if `is_the_rest`, everything except those.
    """

    kind = "ProjectPart"
    basis: SourceBuild
    """The build whose key goes into this layer's cache key: the real one (`whole`) or the one with placeholders."""
    whole: SourceBuild = field(compare=False)
    stand_ins: StandInBuild | None = field(compare=False)
    hashes: Mapping[str, str] = field(compare=False)
    """The hash of every file in the project, by path."""
    files: tuple[tuple[str, str], ...]
    """Pairs of a path in the project and the hash of that file."""
    replaced: tuple[str, ...]
    """The image paths that this layer omits, because the cell's `files` provides them."""
    python: Python | None
    below: Stack
    is_bulk: bool
    is_the_rest: bool = False

    @property
    def scripts(self) -> tuple[str, ...]:
        return (COMPILE_WORKER,)

    @property
    def holds_bulk_data(self) -> bool:
        return self.is_bulk

    @property
    def beneath(self) -> Stack:
        return (self.whole, *self.below, *(self.python.runtime if self.python else ()))


@dataclass(frozen=True, eq=False)
class SdistLayer(Recipe):
    kind = "Merged"
    parts: tuple[SourceBuild, ...]

    @property
    def beneath(self) -> Stack:
        return self.parts


@dataclass(frozen=True, eq=False)
class FilesLayer(_OnLowerLayers, Recipe):
    kind = "Files"
    tree: Tree = field(compare=False)
    content: str
    """The hash of `tree`."""
    accounts: Mapping[Text, Account] = field(default_factory=dict)
    folders: tuple[str, ...] = ()
    """Folders to create if the lower layers lack them."""
    below: Stack = ()

    @property
    def hard_links(self) -> list[list[str]]:
        return hard_links(self.tree)


@dataclass(frozen=True, eq=False)
class OwnFiles(Recipe):
    """A layer with some of the user's files. They are not read until the layer is packed."""

    kind = "OwnFiles"
    tree: Tree = field(compare=False)
    hashes: Mapping[str, str] = field(compare=False)
    content: str
    """The hash of `tree`."""
    below: Stack
    """The lower layers, whose folders and symlinks this layer must preserve."""
    is_bulk: bool
    python: Python | None = None
    """The image's Python, if some files are among its modules. Their bytecode must then be replaced too."""

    @property
    def scripts(self) -> tuple[str, ...]:
        return (COMPILE_WORKER,) if self.python else ()

    @property
    def holds_bulk_data(self) -> bool:
        return self.is_bulk

    @property
    def beneath(self) -> Stack:
        return (*self.below, *(self.python.runtime if self.python else ()))


@dataclass(frozen=True, eq=False)
class RecordsOverSteps(FilesLayer):
    """The top layer, with the image's spec and lock, which keeps the folder owners that `run` steps set.

    `below` has only the steps' layers.
    """

    kind = "RecordsOverSteps"


@dataclass(frozen=True, eq=False)
class GeneratedState(_OnLowerLayers, Recipe):
    """The layer of files and variables that conda's link and activation scripts and ldconfig generate."""

    kind = "State"
    system: Stack
    below: Stack
    env: Mapping[str, str]

    @property
    def scripts(self) -> tuple[str, ...]:
        return "scripts/activate.sh", "scripts/post-link.sh"


@dataclass(frozen=True, eq=False)
class StateForAnyUid(GeneratedState):
    """A `GeneratedState` layer that also has the NSS module and scripts that give any uid a name and a home folder."""

    kind = "StateForAnyUid"
    settings: Stack
    """The layers of `below` that may contain glibc and its settings."""
    is_inherited: bool
    """Whether the parent image already has the NSS module and the scripts."""
    platform: str
    """The architecture, which selects the NSS module. The lower layers alone may not identify it."""

    @property
    def scripts(self) -> tuple[str, ...]:
        return *super().scripts, *SCRIPTS.values(), *map(nss_module_file, PLATFORMS.values())


@dataclass(frozen=True, eq=False)
class RunStep(_OnLowerLayers, Recipe):
    """The layer of changes that a `run` step makes."""

    kind = "Step"
    script: Text
    env: Mapping[str, str]
    workdir: str
    network: bool
    below: Stack
    own_env: Mapping[str, str] = field(compare=False)
    """The variables in `env` that the step sets itself, as opposed to the image's."""


@dataclass(frozen=True, eq=False)
class RunStepWithOwners(RunStep):
    """A `run` step whose script sees the real file owners, and whose `chown` is kept in the layer."""

    kind = "StepWithOwners"
    user: Text | None = None
    secrets: tuple[Text, ...] = ()
    """The names of the host's environment variables that the step receives as secrets."""
    sees_all_files: bool = field(default=True, compare=False)
    """Whether the step has no `reads` list. This affects only the text of a hint."""
