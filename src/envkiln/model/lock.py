"""The contents of a lock: names, paths and hashes. A lock never contains a host name."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from envkiln.model.editions import Edition, editions

BASE_IMAGE = "base"
"""The name of the base image, both as the provider of its Python distributions and in `lock --update`."""

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
FileName = Annotated[str, Field(pattern=r"^[^/.\-][^/]*$")]
Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
RepoName = Annotated[str, Field(pattern=r"^(\w[\w.-]*/)?\w[\w.-]*$")]
ImagePath = Annotated[str, Field(pattern=r"^(/\.*[\w+-][\w.+-]*)+$")]


def _require_inner_path(path: str) -> str:
    if "\0" in path or any(name in ("", ".", "..") or name.startswith(".wh.") for name in path.split("/")):
        raise ValueError("the path must be relative and stay inside its folder")
    return path


InnerPath = Annotated[str, AfterValidator(_require_inner_path)]
Archive = Literal["debian", "debian-security", "ubuntu", "ubuntu-ports", "base"]
"""The apt archive that a package comes from. `base` means any of the base image's apt sources."""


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
    """A pinned Debian package, with the control fields that apt needs to install other packages alongside it."""

    essential: bool = False
    in_the_base: bool = False
    """Whether the base image has another version of this package.

    apt may have changed its version only because another package changed, and would remove it if it weren't installed
    with that package. So it counts as part of the base system, like an essential package.
    """
    source_version: str = ""
    """The version of the source package, on Ubuntu and only if it differs. Security advisories use that version."""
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
    """The dependencies according to the channel's index, which corrects the metadata inside the package."""
    constrains: tuple[str, ...] = ()
    replaced_by: str | None = None
    """The name of the wheel that replaces this package. The image then has only the package's conda-meta file."""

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
    """A short hash of the pip requirement, if that requirement named this file by URL or path. Otherwise empty."""
    replaced_by: str | None = None
    """The name of a wheel with the same modules that replaces this one. The image then has only this one's .dist-info.
    """

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")


class Tarball(Pinned):
    """A pinned source archive. Its URL is in the spec, and not in the lock."""

    file: str
    sha256: Sha256
    size: int | None = None


class Download(Pinned):
    """A pinned download from the spec's `files`. Its URL is in the spec, and not in the lock."""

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
    """A model's file, with the repository and commit that are needed to download it."""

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
    """The model's current name, if the hub has renamed it. For example, gpt2 is now openai-community/gpt2."""
    revision: InnerPath | None = None
    only: tuple[str, ...] = ()
    """The file patterns, copied from the spec like `revision`."""
    commit: Commit
    license: str | None = None
    """The licence, as the model card names it."""
    task: str | None = None
    library: str | None = None
    """The library that loads the model, as the hub names it.

    transformers asks the hub for this and for `task` to create a pipeline from a model's name.
    """
    files: tuple[ModelFile, ...]

    @property
    def inputs(self) -> list[HubFile]:
        return [HubFile(repo=self.repo, commit=self.commit, **dict(file)) for file in self.files]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class ModelChoice(Pinned):
    """A record of how a model's files were chosen."""

    formats: tuple[str, ...] = ()
    """The weight formats that the cell's packages were able to load."""
    note: str | None = None


class Distribution(Pinned):
    """A Python distribution that a conda package or the base image provides, so that pip must not install it."""

    name: str
    version: str
    by: str


class BasePython(Pinned):
    version: str
    interpreter: str
    prefix: str
    site_packages: str


class Base(Pinned):
    """A pinned base image. Its reference is in the spec, and not in the lock."""

    asked: str
    sha256: Sha256
    """The hash of the image's manifest for the lock's architecture."""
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
    """The pinned code of something that is built from source, with its build tools, which are not in the image."""

    name: FileName
    asked: str = ""
    """A short hash of how the spec names the code, such as a git URL and ref. The pin stays until this hash changes."""
    commit: Commit | None = None
    tarball: Tarball | None = None
    sdist: PyPIPackage | None = None
    debian: DebianFile | None = None
    version: str | None = None
    needs: tuple[str, ...] = ()
    """The Python requirements of a pip package that doesn't come from an index, such as a git URL or a folder."""
    patches: tuple[Sha256, ...] = ()
    against: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    """The variables for compiling, as NAME=VALUE, that `lock` detected from the code. They add to the spec's."""
    nvcc: Nvcc | None = None
    apt: tuple[str, ...] = ()
    """The names of the Debian packages that the build needs. Their pins are in the lock's `debian`."""
    conda: tuple[CondaPackage, ...] = ()
    pypi: tuple[PyPIPackage, ...] = ()

    @property
    def archive(self) -> "Input | None":
        return self.tarball or self.sdist or self.debian

    @property
    def inputs(self) -> "list[Input]":
        return [*filter(None, [self.archive]), *(self.nvcc.debs if self.nvcc else ()), *self.conda, *self.pypi]


class Lineage(Pinned):
    """The pinned parent that a cell extends. Its reference is in the spec, and not in the lock."""

    cell: str
    lock: Sha256
    """The hash of the parent's lock."""
    image: Sha256 | None = None
    """The hash of the parent's manifest, if the parent is a published image."""
    sources: tuple[LockedSource, ...] = ()
    """The sources that are already built in the parent's layers."""
    models: tuple[LockedModel, ...] = ()
    downloads: tuple[Download, ...] = ()
    """The files from `files` entries with a `url` that are already in the parent's layers."""


class LockMetadata(Pinned):
    """Information on how a lock was solved. It is left out of the image, so changing it doesn't change the digest."""

    hashes: dict[str, str]
    """The hash of each input that the solve depended on."""
    request: dict[str, str | tuple[str, ...]] | None = None
    """The requirements that were solved, for use by a cell that extends this one. It is None before edition 3."""
    moved_channels: dict[str, str] = {}
    """The current name of each channel whose URL has changed, by the old name that the pins still use."""
    debian_dates: dict[str, tuple[str, ...]] = {}
    """The Debian files that were pinned before the lock's `date`, grouped by the date at which they were pinned.

    That date says where to find each file in Debian's snapshot archive.
    """
    notes: tuple[str, ...] = ()
    """Notes on the choices that the solve made for the user, with the reasons."""
    held_back: tuple[str, ...] = ()
    """One line for each requested package that did not get its newest version, with the cause."""
    companions: tuple[str, ...] = ()
    """The pip requirements, such as torchvision, that were taken from conda because their framework comes from conda.
    """
    upper_limits: dict[str, tuple[str, ...]] = {}
    """The upper version limits that other wheels put on each project, as NAME SPECIFIER."""
    local_files: tuple[str, ...] = ()
    """The pinned files that came from local folders, such as one given with `--find-links`."""
    model_choices: dict[str, ModelChoice] = {}
    download_addresses: dict[str, str] = {}
    """A short hash of each download's URL, by the download's path in the image."""


class Lock(Pinned):
    format: int
    edition: int = 1
    """The number of the edition. Locks of format 1 don't state it."""
    cell: str
    platform: str
    spec: Sha256
    """The hash of the spec at the time that the pins last changed."""
    basis: LockMetadata | None = None
    """Information on how the lock was solved. It is None in a lock from the first version of envkiln."""
    date: Annotated[str, Field(pattern=r"^[\d-]+T[\d:]+Z$")] | None = None
    """The time at which the Debian pins last changed, which says where to find them in Debian's snapshot archive."""
    os: str
    base: Base | None = None
    extends: Lineage | None = None
    from_pypi: tuple[str, ...] = ()
    """The frameworks that the solve took from PyPI although the spec didn't request that."""
    compression: Literal["zstd"] | None = None
    """zstd if the spec sets no compression and every node type in the fleet can read zstd. Otherwise None."""
    debian: tuple[Deb, ...] = ()
    """The Debian packages of the image, and also the ones that only its sources' toolchains need."""
    needed_apt: tuple[str, ...] = ()
    """The names of the packages in `debian` that were added because wheels need them without declaring it."""
    caches: dict[str, str] = {}
    """The variables that set the packages' cache folders, each with its usual folder relative to the home folder."""
    needed_variables: dict[str, str] = {}
    """The variables that the packages need, such as a renderer's back end. The spec's `env` overrides them."""
    needed_files: dict[ImagePath, str] = {}
    """The text of the small files that the packages need, by path. The spec's `files` override them."""
    conda: tuple[CondaPackage, ...] = ()
    conda_cli: tuple[CondaPackage, ...] = ()
    """The packages of the conda command, if it is installed in a separate prefix."""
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
        """Return a copy of the lock that has the same pins and uses another edition."""
        return self.model_copy(update={"edition": edition, "format": editions()[edition].lock_format})

    def as_in_the_image(self) -> Self:
        return self.model_copy(update={"date": None, "basis": None})

    @property
    def moved_channels(self) -> dict[str, str]:
        return self.basis.moved_channels if self.basis else {}

    @property
    def debian_dates(self) -> dict[str, str]:
        """Return the date at which each Debian file was pinned, by file name."""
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
        """Return every pinned file that a build of this lock downloads."""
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
        """Return the inherited models, then the cell's own.

        If two share a name, the image has both and loads the later.
        """
        inherited = self.extends.models if self.extends else ()
        return (*(model for model in inherited if model not in self.models), *self.models)

    @property
    def all_downloads(self) -> tuple[Download, ...]:
        inherited = self.extends.downloads if self.extends else ()
        return tuple({file.path: file for file in (*inherited, *self.downloads)}.values())

    def without_downloads(self) -> Self:
        """Return a copy of the lock without its models and downloaded files, as the package solvers produced it."""
        nothing = {"models": (), "downloads": ()}
        return self.model_copy(update={**nothing, "extends": self.extends and self.extends.model_copy(update=nothing)})

    @property
    def beside_conda(self) -> list[PyPIPackage | LockedSource]:
        return [*self.pypi, *self.all_sources]


Input = DebianFile | CondaPackage | PyPIPackage | Tarball | HubFile | Download


Package = CondaPackage | PyPIPackage
