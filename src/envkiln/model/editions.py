"""Editions: versioned sets of rules that decide the exact bytes of the image for a spec and a lock.

Each edition is a numbered folder in files/editions/, which contains only what differs from the previous edition. Its
YAML files are merged over the earlier ones, key by key, and any other file replaces the earlier file of the same name.
A released folder never changes, so a field that a later edition adds needs a default here that keeps the earlier
behaviour.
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
    """The kinds of layer, such as `cuda` or `framework`, lowest first.

    `system` is Debian, and plan/grouping.py describes the others.
    """
    large_bytes: int
    tiny_bytes: int
    buckets: dict[str, int]
    most_layers: int
    most_layers_with_a_base: int
    layers_of_an_extension: int


@dataclass(frozen=True)
class FrameworkNames:
    conda: str
    """The conda package whose version is the framework's version."""
    variant: str
    """The conda package whose build string says whether the framework is a CPU or a CUDA build."""
    distribution: str
    packages: tuple[str, ...]
    """Globs that match the framework's own packages, on conda-forge or PyPI."""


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
    """The module that Python imports at start-up in an image. Its source is the edition's templates/start_hook.py."""

    module: str
    only_with_condas_python: bool
    only_with: tuple[str, ...]
    """The frameworks that need the hook. If any are listed, a cell that has none of them gets no hook."""
    caches: dict[str, str]
    """The variables for cache folders that the start-up module sets for a uid without a home folder.

    If there are any, a lock adds the cache variables of its own packages.
    """


@dataclass(frozen=True)
class MakerRules:
    env: dict[str, str]
    """The environment variables that every command of a build gets."""
    levels: dict[str, int]
    streamed_levels: dict[str, int]
    dpkg_leftovers: tuple[str, ...]
    """Regular expressions for files that dpkg leaves behind. They would differ between builds, so they are left out."""
    script_leftovers: tuple[str, ...]
    """Regular expressions for files that scripts leave behind.

    They would differ between builds, so they are left out.
    """
    not_activation: tuple[str, ...]
    """Regular expressions for the variables that a conda activation script sets only for its own use."""
    self_contained_scripts: tuple[str, ...]
    """The conda packages whose scripts need a shell but none of the image's files.

    If only these packages have scripts, the scripts run without unpacking the image.
    """
    conda_record_fields: tuple[str, ...]
    """The fields of a pin that are written to the package's record in conda-meta."""


@dataclass(frozen=True)
class NeededSettings:
    """The rules for merging the environment variables that a lock's packages need with an image's other variables."""

    lists: dict[str, str]
    """The variables that are lists, each with its separator.

    A value that a package needs is appended to these. For any other variable it is only a default.
    """
    must_agree: tuple[tuple[str, ...], ...]
    """Groups of related variables. If the spec or the base image sets one in a group, the others get no default."""

    def group_of(self, variable: str) -> tuple[str, ...]:
        return next((group for group in self.must_agree if variable in group), (variable,))


@dataclass(frozen=True, eq=False, repr=False)
class Edition:
    __pydantic_config__ = ConfigDict(extra="forbid")

    number: int
    lock_format: int
    hashes_addresses: bool
    """Whether the lock's hash of the spec includes the URLs of channels and indexes."""
    records_addresses: bool
    """Whether the copy of the spec in the image includes URLs, and the values in its sources' `env`."""
    records_settings: bool
    """Whether the copy of the spec in the image has every setting, and not only the requested packages."""
    secret_names: str
    """A regular expression for the names of secret variables.

    Their values are left out of the copy of the spec in the image, and are not taken from an imported file.
    """
    streams_packages: bool
    """Whether a package's files go into a layer in the order of its archive. plan/recipes.py has the details."""
    adds_needed_packages: bool
    """Whether a lock gets the Debian packages that needs.yaml lists for its packages."""
    variables: dict[str, str]
    """The environment variables of every image, unless its base image or its spec overrides them."""
    gpu_variables: dict[str, str]
    """The additional environment variables of a CUDA image, unless its base image or its spec overrides them."""
    gpu_paths: dict[str, str]
    conda_pinned: tuple[str, ...]
    """The packages whose versions `conda install` may not change inside the image."""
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
    """The hashes of the build scripts that are left out of layers' cache keys, because released keys lack them."""
    building: BuildRules = field(default_factory=BuildRules)
    copying: CopyRules | None = None
    """The rules for copying a user's folder. Editions without them also copy the files that .gitignore lists."""
    downloads: DownloadRules | None = None
    """The rules for downloads. Editions without them refuse `models`, and `files` with a `url`."""
    variable_secrets: VariableSecrets | None = None
    """The rules that recognise a secret variable by its name and its value. If set, they replace `secret_names`."""
    ordinary_system: OrdinarySystem | None = None
    """The rules that give any uid a name and a home, add an init process, and add missing basics to a base image."""
    steps_keep_owners: bool = False
    """Whether a layer keeps the effect of a `chown`, in a step or in the script of a Debian package that a cell adds.
    """
    refuses_references: bool = False
    """Whether `$NAME` is an error in a setting that no shell expands. If so, `$$NAME` gives the literal text."""
    hands_down_requests: bool = False
    """Whether a cell inherits its parent's pip options, and a lock records the requirements that it was solved from."""
    needed_settings: NeededSettings | None = None
    """The rules for merging the environment variables that packages need with an image's other variables.

    If they are set, a lock gets the NVIDIA libraries that its wheels load, and the variables and files from needs.yaml.
    """
    slim: SlimRules | None = None
    """The rules for `slim`. Editions without them refuse that key."""
    own_layers: OwnLayerRules | None = None
    """The rules for dividing the user's own files into layers.

    In editions without them, all of `files` is one layer below the generated files, and each local project is one
    layer.
    """
    certificates: CertificateRules | None = None
    """The rules for `certificates`. Editions without them refuse that key."""
    compression: CompressionRules | None = None
    """The rules for compression. In editions without them, the default is gzip, whatever the fleet supports."""
    changes: tuple[str, ...] = ()
    """The changes since the previous edition, which `lock --upgrade` prints."""

    def paths(self, name: str) -> list[Path]:
        """Return every copy of the named file or folder in this edition and the earlier ones, oldest first."""
        places = (shipped.EDITIONS / str(number) / name for number in range(1, self.number + 1))
        return [path for path in places if path.exists()]

    def path(self, name: str) -> Path:
        return self.paths(name)[-1]

    def text(self, name: str) -> str:
        return self.path(name).read_text(encoding="utf-8")

    @cache  # noqa: B019  Editions live as long as the process does.
    def key_parts(self, *scripts: str) -> list[str]:
        """Return the hashes that these build scripts and the edition's `makers` rules add to a layer's cache key.

        Scripts and rules that are unchanged since edition 1 add nothing, so that released keys stay valid.
        """
        hashes = [found for script in scripts if (found := file_sha256(self.path(script))) not in self.unkeyed_scripts]
        return hashes if self.makers == editions()[1].makers else [*hashes, fingerprint(self.makers)]

    def is_secret(self, variable: str, value: str | None) -> bool:
        if self.variable_secrets:
            return self.variable_secrets.holds(variable, value or "")
        return looks_secret(variable, value or "", self.secret_names)

    def is_cuda_package(self, name: str) -> bool:
        return is_among(name, self.cuda_packages)

    def framework_of(self, project: str) -> str | None:
        """Return the name of the framework that a PyPI project provides, such as pytorch for torch, or None."""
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
    """Return the sentences that describe how an image changes when its lock moves from edition `old` to `new`."""
    return [change for number in range(old + 1, new + 1) for change in editions()[number].changes]


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
