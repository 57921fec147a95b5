"""What a lock holds: names, paths and hashes, and never a host."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from envkiln.model.editions import Edition, editions

BASE_IMAGE = "base"
"""What provides a base image's distributions, and what `lock --update` calls it."""

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^[^/.\-][^/]*$")]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
RepoName = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")]
ImagePath = Annotated[str, Field(pattern=r"^(/\.*[\w+-][\w.+-]*)+$")]


def _stays_inside(path: str) -> str:
    if "\0" in path or any(name in ("", ".", "..") or name.startswith(".wh.") for name in path.split("/")):
        raise ValueError("it is no path inside a folder")
    return path


InnerPath = Annotated[str, AfterValidator(_stays_inside)]
Archive = Literal["debian", "debian-security", "ubuntu", "ubuntu-ports", "base"]
"""The last means any of the base image's apt sources."""


class Pinned(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DebianFile(Pinned):
    name: FileName
    version: str
    archive: Archive = "debian"
    path: str
    sha256: Sha256
    size: int

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]


class Deb(DebianFile):
    """With as much of its control file as apt needs to add packages beside it."""

    essential: bool = False
    in_the_base: bool = False
    """Whether the base image has another version of it. apt may have moved it only because another package moved, and
    would remove it if it were left behind. So it belongs to the base system, as an essential package does."""
    source_version: str = ""
    """On Ubuntu, its source package's version if that differs, since advisories go by it."""
    multi_arch: str = ""
    depends: str = ""
    provides: str = ""

    @property
    def architecture(self) -> str:
        return self.file.removesuffix(".deb").rpartition("_")[2]


class CondaPackage(Pinned):
    name: FileName
    version: FileName
    build: FileName
    build_number: int = 0
    channel: str
    subdir: FileName
    suffix: Literal[".conda", ".tar.bz2"] = ".conda"
    sha256: Sha256
    size: int
    noarch: Literal["python", "generic"] | None = None
    site_packages: str | None = None
    license: str | None = None
    depends: tuple[str, ...] = ()
    """From the channel's index, which mends what is written in the package."""
    constrains: tuple[str, ...] = ()
    replaced_by: str | None = None
    """The wheel that has its place. The image then holds only its record."""

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    @property
    def file(self) -> str:
        return self.stem + self.suffix

    @property
    def needs(self) -> list[str]:
        return [re.split(r"[\s=<>!~\[]", spec, maxsplit=1)[0] for spec in self.depends]

    @property
    def is_for_python(self) -> bool:
        return self.noarch == "python" or not {"python", "python_abi"}.isdisjoint([self.name, *self.needs])


class PyPIPackage(Pinned):
    name: FileName
    version: str
    file: FileName
    sha256: Sha256
    size: int | None = None
    needs: tuple[str, ...] = ()
    asked: str = ""
    """If a requirement gave its address: a short hash of that requirement."""
    replaced_by: str | None = None
    """Another wheel with the same modules. The image then holds only its record."""

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")


class Tarball(Pinned):
    """Its address stays in the spec."""

    file: str
    sha256: Sha256
    size: int | None = None


class Download(Pinned):
    """One of the spec's `files`. Its address stays in the spec."""

    path: str
    sha256: Sha256
    size: int

    @property
    def name(self) -> str:
        return self.path

    @property
    def file(self) -> str:
        return self.path.rpartition("/")[2]


class ModelFile(Pinned):
    path: InnerPath
    sha256: Sha256
    size: int


class HubFile(ModelFile):
    """With all that it takes to download it."""

    repo: str
    commit: str

    @property
    def name(self) -> str:
        return self.repo

    @property
    def file(self) -> str:
        return f"{self.repo}/{self.path}"


class LockedModel(Pinned):
    repo: RepoName
    full_name: RepoName | None = None
    """If the hub now has it under another name, as it has gpt2 under openai-community/gpt2."""
    revision: InnerPath | None = None
    only: tuple[str, ...] = ()
    """Both as the spec has them."""
    commit: Commit
    license: str | None = None
    """As its card names it."""
    task: str | None = None
    library: str | None = None
    """transformers asks the hub for both, to make a pipeline from a name."""
    files: tuple[ModelFile, ...]

    @property
    def inputs(self) -> list[HubFile]:
        return [HubFile(repo=self.repo, commit=self.commit, **dict(file)) for file in self.files]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class ModelChoice(Pinned):
    """How a model's files were chosen."""

    formats: tuple[str, ...] = ()
    """The formats of weights that the cell's packages could load."""
    note: str | None = None


class Distribution(Pinned):
    """A Python distribution that a conda package or the base image has, and that pip must leave alone."""

    name: str
    version: str
    by: str


class BasePython(Pinned):
    version: str
    interpreter: str
    prefix: str
    site_packages: str


class Base(Pinned):
    """Its reference stays in the spec."""

    asked: str
    sha256: Sha256
    """Of the manifest for this platform."""
    python: BasePython | None = None

    @property
    def digest(self) -> str:
        return f"sha256:{self.sha256}"


class Nvcc(Pinned):
    version: str
    origin: Literal["base", "conda", "debian"]
    gcc: int | None = None
    debs: tuple[Deb, ...] = ()


class LockedSource(Pinned):
    """The code of something that is compiled, and the tools that stay out of the image."""

    name: FileName
    asked: str = ""
    """A short hash of the spec's words for the code, which keep their meaning until they change."""
    commit: Commit | None = None
    tarball: Tarball | None = None
    sdist: PyPIPackage | None = None
    debian: DebianFile | None = None
    version: str | None = None
    needs: tuple[str, ...] = ()
    """Both of a requirement that is not from an index."""
    patches: tuple[Sha256, ...] = ()
    against: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """Both as its code showed that the build needs them, beside the spec's. Variables are NAME=VALUE."""
    nvcc: Nvcc | None = None
    apt: tuple[str, ...] = ()
    """Names among the lock's Debian packages."""
    conda: tuple[CondaPackage, ...] = ()
    pypi: tuple[PyPIPackage, ...] = ()

    @property
    def archive(self) -> "Input | None":
        return self.tarball or self.sdist or self.debian

    @property
    def inputs(self) -> "list[Input]":
        return [*filter(None, [self.archive]), *(self.nvcc.debs if self.nvcc else ()), *self.conda, *self.pypi]


class Lineage(Pinned):
    """What a cell extends. Its reference stays in the spec."""

    cell: str
    lock: Sha256
    """The hash of that cell's lock."""
    image: Sha256 | None = None
    """Of the manifest, if it is a published image."""
    sources: tuple[LockedSource, ...] = ()
    """Those that come built, in its layers."""
    models: tuple[LockedModel, ...] = ()
    downloads: tuple[Download, ...] = ()
    """Both come in its layers too."""


class LockMetadata(Pinned):
    """What a lock was solved from. It stays out of the image, so it can change while the digest does not."""

    hashes: dict[str, str]
    """Of each thing that the solve depended on."""
    request: dict[str, str | tuple[str, ...]] | None = None
    """The lines that it was solved from, for a cell that extends it. Locks before edition 3 don't have them."""
    moved_channels: dict[str, str] = {}
    """For the pins' name of a channel that has another address now, its present name."""
    debian_dates: dict[str, tuple[str, ...]] = {}
    """The files that were pinned before the lock's `date`, by when. The snapshot archive has each as of then."""
    notes: tuple[str, ...] = ()
    """What the solve chose for the user, and why."""
    held_back: tuple[str, ...] = ()
    """Each requested package that was not at its newest version then, with the cause."""
    companions: tuple[str, ...] = ()
    """pip's projects that came from conda, since their framework did."""
    upper_limits: dict[str, tuple[str, ...]] = {}
    """By project, what other wheels ask of it, as NAME SPECIFIER."""
    local_files: tuple[str, ...] = ()
    """These pinned files came from this host's folders, such as one that `--find-links` names."""
    model_choices: dict[str, ModelChoice] = {}
    download_addresses: dict[str, str] = {}
    """A short hash of each download's address, by its path."""


class Lock(Pinned):
    format: int
    edition: int = 1
    """Format 1 names none."""
    cell: str
    platform: str
    spec: Sha256
    """The hash of what was asked for when the pins last changed."""
    basis: LockMetadata | None = None
    """None in a lock that the first release wrote."""
    date: Annotated[str, Field(pattern=r"^[\d-]+T[\d:]+Z$")] | None = None
    """When the Debian packages last changed, and so where to look in the snapshot archive."""
    os: str
    base: Base | None = None
    extends: Lineage | None = None
    from_pypi: tuple[str, ...] = ()
    """The frameworks that the solve took from PyPI, though the spec doesn't say so."""
    compression: Literal["zstd"] | None = None
    """Set if the spec names none, and every node of the fleet reads zstd."""
    debian: tuple[Deb, ...] = ()
    """Those of the image, and those that only its sources' toolchains need."""
    needed_apt: tuple[str, ...] = ()
    """Names among them that wheels need and don't say."""
    caches: dict[str, str] = {}
    """The variables that name its packages' caches, each with its usual folder under a home."""
    needed_variables: dict[str, str] = {}
    """What its packages need set, such as a renderer's back end. The spec's own `env` wins."""
    needed_files: dict[ImagePath, str] = {}
    """The small files that they need, as text by path. The spec's own `files` win."""
    conda: tuple[CondaPackage, ...] = ()
    conda_cli: tuple[CondaPackage, ...] = ()
    """Only if the conda command lives apart."""
    provided: tuple[Distribution, ...] = ()
    pypi: tuple[PyPIPackage, ...] = ()
    sources: tuple[LockedSource, ...] = ()
    models: tuple[LockedModel, ...] = ()
    downloads: tuple[Download, ...] = ()

    @model_validator(mode="after")
    def _edition_fits_format(self) -> Self:
        if self.edition not in editions() or editions()[self.edition].lock_format != self.format:
            raise ValueError(f"format {self.format} has no edition {self.edition}")
        return self

    @property
    def rules(self) -> Edition:
        return editions()[self.edition]

    def in_edition(self, edition: int) -> Self:
        """With the same pins."""
        return self.model_copy(update={"edition": edition, "format": editions()[edition].lock_format})

    def as_in_the_image(self) -> Self:
        return self.model_copy(update={"date": None, "basis": None})

    @property
    def moved_channels(self) -> dict[str, str]:
        return self.basis.moved_channels if self.basis else {}

    @property
    def debian_dates(self) -> dict[str, str]:
        """When each of Debian's files was pinned."""
        earlier = self.basis.debian_dates if self.basis else {}
        files = [pin.file for pin in self.inputs if isinstance(pin, DebianFile)]
        dates = {file: date for date, listed in earlier.items() for file in listed}
        return {file: dates.get(file, self.date) for file in files} if self.date else {}

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.basis:
            return ()
        return (*self.basis.notes, *(choice.note for choice in self.basis.model_choices.values() if choice.note))

    @property
    def conda_inputs(self) -> list[CondaPackage]:
        return [*self.conda, *self.conda_cli, *(package for source in self.sources for package in source.conda)]

    @property
    def inputs(self) -> "list[Input]":
        """Every file that a build downloads."""
        tools = (pin for source in self.sources for pin in source.inputs)
        data: list[Input] = [*(pin for model in self.models for pin in model.inputs), *self.downloads]
        return list(dict.fromkeys([*self.debian, *self.conda, *self.conda_cli, *self.pypi, *tools, *data]))

    @property
    def names(self) -> set[str]:
        names = {pin.name for pin in (*self.inputs, *self.sources) if not isinstance(pin, Tarball)}
        return names | {BASE_IMAGE} if self.base or (self.extends and self.extends.image) else names

    @property
    def inherited_sources(self) -> tuple[LockedSource, ...]:
        return self.extends.sources if self.extends else ()

    @property
    def all_sources(self) -> tuple[LockedSource, ...]:
        return (*self.inherited_sources, *self.sources)

    @property
    def all_models(self) -> tuple[LockedModel, ...]:
        """Of two with one name the image holds both, and loads the later."""
        inherited = self.extends.models if self.extends else ()
        return (*(model for model in inherited if model not in self.models), *self.models)

    @property
    def all_downloads(self) -> tuple[Download, ...]:
        inherited = self.extends.downloads if self.extends else ()
        return tuple({file.path: file for file in (*inherited, *self.downloads)}.values())

    def without_downloads(self) -> Self:
        """Return it as the solvers gave it, with no models and no downloaded files."""
        nothing = {"models": (), "downloads": ()}
        return self.model_copy(update={**nothing, "extends": self.extends and self.extends.model_copy(update=nothing)})

    @property
    def beside_conda(self) -> list[PyPIPackage | LockedSource]:
        return [*self.pypi, *self.all_sources]


Input = DebianFile | CondaPackage | PyPIPackage | Tarball | HubFile | Download


Package = CondaPackage | PyPIPackage
