"""Editions: the rules by which a spec and a lock become bytes. Each is a numbered folder of files/editions/.

A folder holds only what differs from the edition before. Its YAML files are merged over the earlier ones, key by key,
and each other file replaces the earlier one of its name. A released folder never changes, so a column that a later
edition adds needs a default here which keeps the earlier bytes.
"""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from envkiln.base import shipped
from envkiln.base.facts import read_yaml
from envkiln.base.globs import is_among
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.secrets import looks_secret
from envkiln.model.build_rules import BuildRules
from envkiln.model.certificate_rules import CertificateRules
from envkiln.model.compression_rules import CompressionRules
from envkiln.model.copy_rules import CopyRules
from envkiln.model.download_rules import DownloadRules
from envkiln.model.import_rules import ImportRules
from envkiln.model.ordinary_system import OrdinarySystem
from envkiln.model.own_layers import OwnLayerRules
from envkiln.model.slim_rules import SlimRules
from envkiln.model.variable_secrets import VariableSecrets

Tier = Literal["system", "cuda", "small cuda", "native", "framework", "large", "bucket", "conda command"]


@dataclass(frozen=True)
class Tiers:
    order: tuple[Tier, ...]
    """Lowest first. `system` is Debian, and plan/grouping.py says what the others hold."""
    large_bytes: int
    tiny_bytes: int
    buckets: dict[str, int]
    most_layers: int
    most_layers_with_a_base: int
    layers_of_an_extension: int


@dataclass(frozen=True)
class FrameworkNames:
    conda: str
    """The conda package that carries the framework's version."""
    variant: str
    """The conda package whose build string tells CPU from CUDA."""
    distribution: str
    packages: tuple[str, ...]
    """Globs of its own packages, on conda-forge or PyPI."""


@dataclass(frozen=True)
class DebianRelease:
    suite: str
    glibc: str
    gcc: tuple[int, ...]
    base: tuple[str, ...]
    image: str
    like: str


@dataclass(frozen=True)
class StartHook:
    """The module that Python imports as it starts. Its text is templates/start_hook.py."""

    module: str
    only_with_condas_python: bool
    only_with: tuple[str, ...]
    """If it names frameworks, a cell with none of them gets no hook."""
    caches: dict[str, str]
    """The variables that it sets for a uid with no home. If there are any, locks add those of their packages."""


@dataclass(frozen=True)
class MakerRules:
    env: dict[str, str]
    """What every command of a build sees."""
    levels: dict[str, int]
    streamed_levels: dict[str, int]
    dpkg_leftovers: tuple[str, ...]
    script_leftovers: tuple[str, ...]
    """Both are regular expressions for paths that would differ between builds, and so are left out."""
    not_activation: tuple[str, ...]
    """Regular expressions for the variables that an activation script sets only for its own use."""
    self_contained_scripts: tuple[str, ...]
    """conda packages whose scripts need a shell and no files. If all are such, the image isn't unpacked to run them."""
    conda_record_fields: tuple[str, ...]
    """The fields of a pin that go into conda-meta."""


@dataclass(frozen=True)
class NeededSettings:
    """How the variables that a lock's packages need join an image's others."""

    lists: dict[str, str]
    """The variables to which they are appended, each with its separator. Any other is only a default."""
    must_agree: tuple[tuple[str, ...], ...]
    """If the spec or the base sets one of a group, the others get no default."""

    def group_of(self, variable: str) -> tuple[str, ...]:
        return next((group for group in self.must_agree if variable in group), (variable,))


@dataclass(frozen=True, eq=False, repr=False)
class Edition:
    __pydantic_config__ = ConfigDict(extra="forbid")

    number: int
    lock_format: int
    hashes_addresses: bool
    """Whether the lock's hash of its spec covers the channels and indexes."""
    records_addresses: bool
    """Whether the image's copy of its spec holds addresses, and the values of its sources' `env`."""
    records_settings: bool
    """Whether that copy has every setting, or only what was asked to be installed."""
    secret_names: str
    """A regular expression for the variables whose values stay out of that copy, and out of an imported file's."""
    streams_packages: bool
    """Whether packages go into layers in their archives' own order, as plan/recipes.py describes."""
    adds_needed_packages: bool
    """Whether a lock gets the Debian packages of needs.yaml."""
    variables: dict[str, str]
    gpu_variables: dict[str, str]
    """Both are what an image has, unless its base or its spec says otherwise."""
    gpu_paths: dict[str, str]
    conda_pinned: tuple[str, ...]
    """The packages that `conda install` may not move in the image."""
    start_hook: StartHook
    tiers: Tiers
    cuda_packages: tuple[str, ...]
    frameworks: dict[str, FrameworkNames]
    debian: dict[str, DebianRelease]
    lowest_drivers: dict[str, str]
    common_sm: tuple[int, ...]
    hardware: dict[str, dict[str, Any]]
    imports: ImportRules
    makers: MakerRules
    unkeyed_scripts: frozenset[str]
    """The hashes of the scripts that released keys don't mention."""
    building: BuildRules = field(default_factory=BuildRules)
    copying: CopyRules | None = None
    """An edition without these rules copied ignored files too."""
    downloads: DownloadRules | None = None
    """An edition without these rules refuses `models`, and `files` with `url`."""
    variable_secrets: VariableSecrets | None = None
    """It replaces `secret_names`, and judges a variable by its value too."""
    ordinary_system: OrdinarySystem | None = None
    """With it, any uid has a name and a home, the command has an init, and a base image gets what it lacks."""
    steps_keep_owners: bool = False
    """Whether a `chown` reaches its layer, in a step or in the script of a Debian package that a cell adds."""
    refuses_references: bool = False
    """Whether `$NAME` is an error in a setting that no shell reads. If it is, `$$NAME` stands for that text."""
    hands_down_requests: bool = False
    """Whether a cell inherits its parent's pip options, and a lock keeps the lines that it was solved from."""
    needed_settings: NeededSettings | None = None
    """With it, a lock gets the NVIDIA libraries that its wheels load, and the variables and files of needs.yaml."""
    slim: SlimRules | None = None
    """An edition without these rules refuses `slim`."""
    own_layers: OwnLayerRules | None = None
    """Without them, all of `files` is one layer beneath the generated state, and each local project is one."""
    certificates: CertificateRules | None = None
    """An edition without these rules refuses `certificates`."""
    compression: CompressionRules | None = None
    """Without these rules, a cell that names no compression gets gzip whatever its fleet is."""
    changes: tuple[str, ...] = ()
    """What `lock --upgrade` tells whoever moves to it from the edition before."""

    def paths(self, name: str) -> list[Path]:
        """Where it and the earlier editions have a file or a folder, the oldest first."""
        places = (shipped.EDITIONS / str(number) / name for number in range(1, self.number + 1))
        return [path for path in places if path.exists()]

    def path(self, name: str) -> Path:
        return self.paths(name)[-1]

    def text(self, name: str) -> str:
        return self.path(name).read_text(encoding="utf-8")

    @cache  # noqa: B019  Editions live as long as the process does.
    def key_parts(self, *scripts: str) -> list[str]:
        """What a layer's key gains from these scripts and from `makers`. It is nothing for those of edition 1."""
        hashes = [found for script in scripts if (found := file_sha256(self.path(script))) not in self.unkeyed_scripts]
        return hashes if self.makers == editions()[1].makers else [*hashes, fingerprint(self.makers)]

    def is_secret(self, variable: str, value: str | None) -> bool:
        if self.variable_secrets:
            return self.variable_secrets.holds(variable, value or "")
        return looks_secret(variable, value or "", self.secret_names)

    def is_cuda_package(self, name: str) -> bool:
        return is_among(name, self.cuda_packages)

    def framework_of(self, project: str) -> str | None:
        """The framework that a project on PyPI is a build of."""
        plain = project.removesuffix("-cpu").removesuffix("-gpu")
        return next((name for name, known in self.frameworks.items() if known.distribution == plain), None)


@cache
def editions() -> dict[int, Edition]:
    adapter, columns, found = TypeAdapter(Edition), dict[str, Any](), {}
    for number in sorted(int(folder.name) for folder in shipped.EDITIONS.glob("[0-9]*")):
        columns |= {"number": number, "changes": ()}
        for path in sorted(shipped.EDITIONS.glob(f"{number}/*.yaml")):
            columns = _merged(columns, read_yaml(path))
        found[number] = adapter.validate_python(columns)
    return found


def newest_edition() -> int:
    return max(editions())


def edition_changes(old: int, new: int) -> list[str]:
    """What moving from one edition to another does to an image."""
    return [change for number in range(old + 1, new + 1) for change in editions()[number].changes]


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
