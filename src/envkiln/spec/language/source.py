"""The values that the `sources`, `run` and `checks` keys accept."""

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
Sha256 = Annotated[Text, matching(r"[0-9a-f]{64}", "a SHA-256", "write the 64 hex digits that `sha256sum FILE` prints")]
Ref = Annotated[Text, matching(r"\w[\w./+-]*", "a commit, tag or branch", "write it as git shows it")]

PLACES = ("path", "git", "url", "sdist", "debian")


class Toolchain(Section):
    """Extra tools that the build needs, in addition to the builder's own. They are not installed in the image."""

    apt: AptPackages = Field((), description="Debian packages for the build")
    conda: Lines = Field((), description="conda packages, installed in /opt/toolchain")
    pip: Lines = Field((), description="Python packages, in addition to the build requirements in pyproject.toml")
    nvcc: NvccVersion | None = Field(
        None, description="The nvcc version, if the source sets `cuda`. Default: the cell's CUDA version"
    )
    gcc: int | None = Field(
        None, description="The major GCC version, if the source sets `cuda`. Default: the newest that nvcc accepts"
    )
    nvcc_without: Lines = Field((), description="Globs of nvcc's files to skip when unpacking it. Only for CUDA 11")


class Source(Section):
    """Code that is built in the sandbox, without network access. Entries with the same name are merged."""

    path: Line | None = Field(None, description="A local folder with the code")
    only: Lines = Field((), description="The files and folders to use. Default: all")
    exclude: Lines = Field((), description="More files to leave out of a local folder, as .gitignore patterns")
    include: Lines = Field((), description="Files to use from a local folder even though they are ignored, as patterns")
    git: Line | None = Field(None, description="The URL of a git repository. Submodules are included")
    ref: Ref | None = Field(None, description="The git commit, tag or branch. The lock pins the commit")
    url: Line | None = Field(None, description="The URL of an archive or a single file")
    sha256: Sha256 | None = Field(None, description="The SHA-256 of the file at `url`")
    sdist: Line | None = Field(None, description="A pip requirement whose source distribution is built")
    debian: Line | None = Field(None, description="The upstream tarball of a Debian source package, as SUITE/NAME")
    overlay: Line | None = Field(None, description="A local folder whose files are copied over the code")
    patches: Lines = Field((), description="Patch files, applied in order with `patch -p1`")
    builder: Builder = Field(
        default_factory=lambda: Text("pip", Origin(Path())), description="The build system. Default: pip"
    )
    args: Lines = Field((), description="Arguments for the builder")
    script: Words | None = Field(
        None, description="The script for `builder: script`. It must install into $DESTDIR$PREFIX"
    )
    env: dict[Variable, Words | None] = Field({}, description="Environment variables for the build")
    secrets: VariableNames = Field(
        (), description="Host environment variables to pass to the build. They stay out of the cache key and the output"
    )
    prefix: ImagePath | None = Field(None, description="The installation folder. Default: /usr/local")
    against: Lines = Field((), description="The image's packages and other sources to build against, as names or globs")
    cuda: bool = Field(False, description="Build with nvcc in CUDA cells, for the GPUs under `sm`")
    replaces: Lines = Field(
        (), description="Packages that this build replaces, as names or globs. The image keeps only their metadata"
    )
    toolchain: Toolchain | None = Field(None, description="Extra build tools, which stay out of the image")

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
        for is_met, needed in rules:
            if not is_met:
                raise InputError(f"the source '{name}' is incomplete", hint=f"give it {needed}", origin=name.origin)


class Check(Section):
    """A shell script that must succeed in the image."""

    script: Words = Field(description="The shell commands to run")
    env: dict[Variable, Words | None] = Field({}, description="Environment variables for the script")
    user: Line | None = Field(
        None, description="The user who runs the check. Default: the image's user, or the test profile's"
    )
    gpu: bool = Field(False, description="The check needs a GPU. Without one, it is reported as not checked")


class Step(Section):
    """A shell script that runs in the image during the build. Its changes become a layer."""

    script: Words = Field(default_factory=lambda: Text("", Origin(Path())), description="The commands, which bash runs")
    block: Line | None = Field(None, description="An hpccm building block to run instead of a script, such as pmix")
    options: dict[Variable, Any] = Field({}, description="Options for the hpccm block")
    env: dict[Variable, Words | None] = Field({}, description="Environment variables for the script")
    network: bool = Field(False, description="Allow network access. The image is then not reproducible")
    secrets: VariableNames = Field(
        (),
        description="Host environment variables to pass to the script. They stay out of the cache key and the output",
    )
    reads: Lines | None = Field(
        None, description="The paths under `files` and the local projects that the step can read. Default: all"
    )
    workdir: ImagePath | None = Field(
        None, description="The working folder, created if it is missing. Default: the cell's `workdir`"
    )
    user: Line | None = Field(None, description="The user who runs the step: NAME, UID or UID:GID. Default: root")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.script) == bool(self.block) or (self.options and not self.block):
            raise invalid("a step needs either a `script`, or a `block` with any `options`", "give it one of them")
        return self


StepOrScript = Annotated[Step, shorthand(lambda script: {"script": script})]
CheckOrScript = Annotated[Check, shorthand(lambda script: {"script": script})]
