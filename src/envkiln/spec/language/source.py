"""The language of things that are compiled, of steps, and of checks."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from envkiln.base.errors import InputError, Origin
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import (
    AptPackages,
    ImagePath,
    Line,
    Lines,
    OneOrMany,
    Section,
    Variable,
    Words,
    invalid,
    matching,
    one_of,
    shorthand,
)

Builder = Annotated[Text, one_of("builder", "pip", "cmake", "autotools", "make", "script", "checkout", "editable")]
VariableNames = OneOrMany[Variable]
NvccVersion = Annotated[Text, matching(r"\d+\.\d+", "a CUDA version", "write it like 12.4")]
Sha256 = Annotated[Text, matching(r"[0-9a-f]{64}", "a SHA-256", "it is the 64 digits that `sha256sum FILE` prints")]
Ref = Annotated[Text, matching(r"\w[\w./+-]*", "a commit, tag or branch", "write it as git shows it")]

PLACES = ("path", "git", "url", "sdist", "debian")


class Toolchain(Section):
    """Tools that a build needs beside its builder's own. They stay out of the image."""

    apt: AptPackages = Field((), description="Debian packages")
    conda: Lines = Field((), description="conda packages, installed in /opt/toolchain")
    pip: Lines = Field((), description="Python packages, beside those that pyproject.toml names")
    nvcc: NvccVersion | None = Field(None, description="With `cuda`: its version; by default the cell's")
    gcc: int | None = Field(None, description="With `cuda`: its major version; by default the newest that nvcc accepts")
    nvcc_without: Lines = Field((), description="With CUDA 11: globs of nvcc's files that are not unpacked")


class Source(Section):
    """Code that is compiled in the sandbox, with no network. A later mention of a source adds to it."""

    path: Line | None = Field(None, description="A local folder")
    only: Lines = Field((), description="The files and folders to take; by default all")
    exclude: Lines = Field((), description="Patterns, as in .gitignore, for more to leave out of a local folder")
    include: Lines = Field((), description="Patterns for what to take from a local folder although it is ignored")
    git: Line | None = Field(None, description="A git repository, taken with its submodules")
    ref: Ref | None = Field(None, description="Its commit, tag or branch; the lock pins the commit")
    url: Line | None = Field(None, description="An archive, or one file")
    sha256: Sha256 | None = Field(None, description="Its hash")
    sdist: Line | None = Field(None, description="A requirement whose source distribution is taken")
    debian: Line | None = Field(None, description="The upstream tarball of a Debian source, as SUITE/NAME")
    overlay: Line | None = Field(None, description="A local folder whose files are laid over the code")
    patches: Lines = Field((), description="Files applied in order with `patch -p1`")
    builder: Builder = Field(
        default_factory=lambda: Text("pip", Origin(Path())), description="The build system; pip by default"
    )
    args: Lines = Field((), description="Arguments for the builder")
    script: Words | None = Field(None, description="For the script builder: installs into $DESTDIR$PREFIX")
    env: dict[Variable, Words | None] = Field({}, description="Variables for the build")
    secrets: VariableNames = Field(
        (), description="Variables of this host that the build sees. They stay out of its key and its output"
    )
    prefix: ImagePath | None = Field(None, description="Where it is installed; /usr/local by default")
    against: Lines = Field(
        (), description="The image's packages and other sources that the build sees, or globs of them"
    )
    cuda: bool = Field(False, description="In CUDA cells, builds with nvcc for the cell's sm targets")
    replaces: Lines = Field((), description="Packages, or globs, of which the image then holds only the record")
    toolchain: Toolchain | None = None

    @property
    def has_place(self) -> bool:
        return any(getattr(self, place) for place in PLACES)

    @property
    def only_chooses_files(self) -> bool:
        return bool(self.model_fields_set) and self.model_fields_set <= {"exclude", "include"}

    def require_complete(self, name: Text) -> None:
        rules = [
            (sum(bool(getattr(self, place)) for place in PLACES) == 1, f"exactly one of {', '.join(PLACES)}"),
            (bool(self.url) == bool(self.sha256), "`url` and `sha256` together (`sha256sum FILE` prints it)"),
            (bool(self.git) == bool(self.ref), "`git` and `ref` together (a commit, tag or branch)"),
            ((self.builder == "script") == bool(self.script), "`script` and `builder: script` together"),
            (self.builder not in ("checkout", "editable") or bool(self.prefix), "a `prefix`, where its code goes"),
        ]
        for holds, needed in rules:
            if not holds:
                raise InputError(f"the source '{name}' is incomplete", hint=f"give it {needed}", origin=name.origin)


class Check(Section):
    """Shell text that must succeed in the image."""

    script: Words
    env: dict[Variable, Words | None] = Field({}, description="Variables for the script")
    user: Line | None = Field(None, description="Who runs it; by default the image's user, or the profile's")
    gpu: bool = Field(False, description="Needs a GPU, and is not checked without one")


class Step(Section):
    """Shell text that runs in the image, and whose changes become a layer."""

    script: Words = Field(default_factory=lambda: Text("", Origin(Path())), description="Run by bash")
    block: Line | None = Field(None, description="Instead of a script: one of hpccm's building blocks, such as pmix")
    options: dict[Variable, Any] = Field({}, description="The block's options")
    env: dict[Variable, Words | None] = Field({}, description="Variables for the script")
    network: bool = Field(False, description="Lets it use the network, so the image is not reproducible")
    secrets: VariableNames = Field(
        (), description="Variables of this host that the script sees. They stay out of its key and its output"
    )
    reads: Lines | None = Field(
        None, description="The paths under `files`, and the local projects, that it sees; by default all"
    )
    workdir: ImagePath | None = Field(None, description="Where it starts, made if it is missing; by default the cell's")
    user: Line | None = Field(None, description="Who runs it, as NAME, UID or UID:GID; by default root")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.script) == bool(self.block) or (self.options and not self.block):
            raise invalid("a step has a `script`, or else a `block` with its `options`", "give it one of them")
        return self


StepOrScript = Annotated[Step, shorthand(lambda script: {"script": script})]
CheckOrScript = Annotated[Check, shorthand(lambda script: {"script": script})]
