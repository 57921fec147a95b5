"""What a layer is made from. A recipe's key is the hash of all that decides its bytes, and of no more."""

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
"""Released caches and release manifests hold keys, so this stays. Other bytes take another recipe, or a new field."""
COMPILE_WORKER = "scripts/compile_worker.py"
STAND_IN = b"envkiln's stand-in for the file "
"""It is no valid Python, requirement or setting, so that a backend which parses it fails."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """Its key holds `kind` and the names and values of its compared fields. None of those may be renamed."""

    kind: ClassVar[str]
    label: str = field(compare=False)
    edition: Edition = field(compare=False)
    """Editions share a layer unless its scripts or the makers' rules differ."""
    ships: bool = field(default=True, compare=False, kw_only=True)
    """False for tools, which only the sandbox sees and which are never compressed."""

    @cached_property
    def key(self) -> str:
        return fingerprint(KEY_VERSION, self.kind, compared_fields(self), *self.edition.key_parts(*self.scripts))

    @property
    def scripts(self) -> tuple[str, ...]:
        """The edition's scripts that run to make it."""
        return ()

    @property
    def runs_code(self) -> bool:
        """Whether making it is sure to need a sandbox."""
        compiles = isinstance(self, PackageLayer) and bool(self.scripts)
        return compiles or isinstance(self, InstalledDebs | SourceBuild | SdistLayer | RunStep)

    @property
    def holds_only_packages(self) -> bool:
        """Whether none of the user's own files or variables can be in it. Only then may it leave before the gate."""
        return False

    @property
    def holds_bulk_data(self) -> bool:
        """Whether it is for files such as weights, of which the parts that hardly compress are stored as they are."""
        return False

    @property
    def hard_links(self) -> list[list[str]]:
        """They decide its blob and none of its files, and the first release's keys lack them."""
        return []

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
        return not (isinstance(self, RunStep) and self.network) and all(lower.is_reproducible for lower in self.beneath)


Stack = tuple[Recipe, ...]
"""Lowest first."""


class _OnLowerLayers:
    below: Stack

    @property
    def beneath(self) -> Stack:
        return self.below


@dataclass(frozen=True, eq=False)
class BaseLayer(Recipe):
    """A layer of a base image, which is taken as it is."""

    kind = "Foreign"
    digest: str
    blob: Blob = field(compare=False)


@dataclass(frozen=True, eq=False)
class UnpackedDebs(Recipe):
    """Packages unpacked but not installed: enough to run a program, and ready at once."""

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
    """Packages that dpkg installs on the layers `below`; with none below, a new system."""

    kind = "Debian"
    below: Stack = ()

    @property
    def scripts(self) -> tuple[str, ...]:
        return ("scripts/debian-add.sh" if self.below else "scripts/debian-bootstrap.sh",)


@dataclass(frozen=True, eq=False)
class InstalledDebsWithOwners(InstalledDebs):
    """A package's script may give its folders to the account that it adds, and that holds."""

    kind = "DebianWithOwners"


@dataclass(frozen=True)
class Python(PythonPaths):
    compiler: str | None = None
    """The hash of the package or image whose Python writes bytecode, if any is wanted."""
    runtime: Stack = field(default=(), compare=False)
    inherited: Stack = field(default=(), compare=False)
    """Large layers that have the same Python, for when the mirrors no longer do."""

    def compiles(self, path: str) -> bool:
        """The path is relative to the prefix."""
        is_a_module = path.endswith(".py") and path.startswith((f"lib/python{self.series}", self.site_packages))
        return bool(self.compiler and is_a_module)

    @property
    def key_parts(self) -> tuple[str | None, ...]:
        """What decides the bytecode of a given set of files."""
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
    """None if no package cares, so that cells with other Pythons share the layer."""
    prefix: str = CONDA_PREFIX

    @property
    def holds_only_packages(self) -> bool:
        """A wheel that is named by its path or address may be the user's own."""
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
    """Its files are in their archives' order. A wheel's deflate streams and a conda package's bytecode are kept, and
    conda's records have each file's hash, by which the audit finds two packages with one path."""

    kind = "StreamedPackages"


@dataclass(frozen=True, eq=False)
class MetadataOnlyLayer(PackageLayer):
    """The records of packages whose files a source replaces, so that conda and pip miss nothing."""

    kind = "Hollow"


@dataclass(frozen=True, eq=False)
class Removal(_OnLowerLayers, Recipe):
    """Whiteouts for packages of the layers `below`."""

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
    """What a builder makes of some code."""

    kind = "Built"
    name: Text
    code: SourceCode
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
    secrets: tuple[Text, ...] = field(default=(), compare=False)
    """The names of this host's variables that it sees."""
    sees_dev_packages: bool = field(default=False, compare=False)
    """Whether the cell's `-dev` packages are among its tools. It only words a hint."""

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
    """A project's build with stand-ins for its modules, which shows where each of them goes."""

    kind = "BuiltWithStandIns"
    paths: frozenset[str] = field(default=frozenset(), compare=False)


@dataclass(frozen=True, eq=False)
class ProjectPart(Recipe):
    """A project's installed files that are copies of `files`, or else all the others."""

    kind = "ProjectPart"
    basis: SourceBuild
    """The one of the next two builds that decides what the layer has."""
    whole: SourceBuild = field(compare=False)
    stand_ins: StandInBuild | None = field(compare=False)
    hashes: Mapping[str, str] = field(compare=False)
    """Of all the project's files."""
    files: tuple[tuple[str, str], ...]
    """Paths in the project, with their hashes."""
    replaced: tuple[str, ...]
    """Paths in the image that are left out."""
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
    """Made only if missing."""
    below: Stack = ()

    @property
    def hard_links(self) -> list[list[str]]:
        return hard_links(self.tree)


@dataclass(frozen=True, eq=False)
class OwnFiles(Recipe):
    """Some of the user's files, which are read only as they are packed."""

    kind = "OwnFiles"
    tree: Tree = field(compare=False)
    hashes: Mapping[str, str] = field(compare=False)
    content: str
    """The hash of `tree`."""
    below: Stack
    """The layers whose folders and links it keeps."""
    is_bulk: bool
    python: Python | None = None
    """Set if some lie among that Python's modules, whose bytecode must then be replaced too."""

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
    """The image's records, which must not undo a `chown` of their folders. `below` has only the steps."""

    kind = "RecordsOverSteps"


@dataclass(frozen=True, eq=False)
class GeneratedState(_OnLowerLayers, Recipe):
    """What installers leave beside packages: the work of link scripts, the loader's cache, activation."""

    kind = "State"
    system: Stack
    below: Stack
    env: Mapping[str, str]

    @property
    def scripts(self) -> tuple[str, ...]:
        return "scripts/activate.sh", "scripts/post-link.sh"


@dataclass(frozen=True, eq=False)
class StateForAnyUid(GeneratedState):
    """It also has the NSS module and the scripts that give any uid a name and a home."""

    kind = "StateForAnyUid"
    settings: Stack
    """The layers of `below` that may hold glibc and its settings."""
    is_inherited: bool
    """Whether the image that the cell extends has the module and the scripts."""
    platform: str
    """It chooses the module, and the layers below may be the same for two platforms."""

    @property
    def scripts(self) -> tuple[str, ...]:
        return *super().scripts, *SCRIPTS.values(), *map(nss_module_file, PLATFORMS.values())


@dataclass(frozen=True, eq=False)
class RunStep(_OnLowerLayers, Recipe):
    """What a `run` step changes."""

    kind = "Step"
    script: Text
    env: Mapping[str, str]
    workdir: str
    network: bool
    below: Stack
    own_env: Mapping[str, str] = field(compare=False)
    """Those of `env` that are the step's and not the image's."""


@dataclass(frozen=True, eq=False)
class RunStepWithOwners(RunStep):
    """Its script sees who owns each file, and its `chown` holds."""

    kind = "StepWithOwners"
    user: Text | None = None
    secrets: tuple[Text, ...] = ()
    """The names of this host's variables that it sees."""
    sees_all_files: bool = field(default=True, compare=False)
    """It only words a hint."""
