"""The language of things that are compiled, of steps, and of checks."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from envkiln.spec.document import Text
from envkiln.spec.fields import (
    AptPackages,
    ImagePath,
    Line,
    Lines,
    Section,
    Variable,
    Words,
    invalid,
    matching,
    one_of,
    shorthand,
)

if TYPE_CHECKING:
    Builder = Text
    Sha256 = Text
    Ref = Text
else:
    Builder = one_of("builder", "pip", "cmake", "autotools", "make", "script")
    Sha256 = matching(r"[0-9a-f]{64}", "a SHA-256", "it is the 64 digits that `sha256sum FILE` prints")
    Ref = matching(r"\w[\w./+-]*", "a commit, tag or branch", "write it as git shows it")

_PLACES = ("path", "git", "url", "sdist", "debian")


class Toolchain(Section):
    """Tools that a build needs beside its builder's own. They stay out of the image."""

    apt: AptPackages = Field((), description="Debian packages")
    conda: Lines = Field((), description="conda packages, installed in /opt/toolchain")
    pip: Lines = Field((), description="Python packages, beside those that pyproject.toml names")


class Source(Section):
    """Code that is compiled in the sandbox, with no network."""

    path: Line | None = Field(None, description="A local folder")
    only: Lines = Field((), description="The files and folders of `path` to take; by default all")
    git: Line | None = Field(None, description="A git repository, taken with its submodules")
    ref: Ref | None = Field(None, description="Its commit, tag or branch; the lock pins the commit")
    url: Line | None = Field(None, description="A tarball")
    sha256: Sha256 | None = Field(None, description="The tarball's hash")
    sdist: Line | None = Field(None, description="A requirement whose source distribution is taken")
    debian: Line | None = Field(None, description="The upstream tarball of a Debian source, as SUITE/NAME")
    patches: Lines = Field((), description="Files applied in order with `patch -p1`")
    builder: Builder = Field(description="The build system")
    args: Lines = Field((), description="Arguments for the builder")
    script: Words | None = Field(None, description="For the script builder: installs into $DESTDIR$PREFIX")
    env: dict[Variable, Words | None] = Field({}, description="Variables for the build")
    prefix: ImagePath | None = Field(None, description="Where it is installed; /usr/local by default")
    against: Lines = Field((), description="The image's packages and other sources that the build sees")
    toolchain: Toolchain | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if sum(getattr(self, place) is not None for place in _PLACES) != 1:
            raise invalid(f"a source has one of {', '.join(_PLACES)}", "give it exactly one of them")
        if bool(self.url) != bool(self.sha256):
            raise invalid("`url` and `sha256` go together", "`sha256sum FILE` prints the hash")
        if bool(self.git) != bool(self.ref):
            raise invalid("`git` and `ref` go together", "name a commit, tag or branch with `ref`")
        if (self.builder == "script") != bool(self.script):
            raise invalid("`script` goes with `builder: script`", "give both, or choose another builder")
        return self


class Check(Section):
    """Shell text that must succeed in the image."""

    script: Words
    env: dict[Variable, Words | None] = Field({}, description="Variables for the script")
    gpu: bool = Field(False, description="Needs a GPU, and is not checked without one")


class Step(Section):
    """Shell text that runs as root in the image, and whose changes become a layer."""

    script: Words
    env: dict[Variable, Words | None] = Field({}, description="Variables for the script")
    network: bool = Field(False, description="Lets it use the network, so the image is not reproducible")


StepOrScript = Annotated[Step, shorthand(lambda script: {"script": script}, Step)]
CheckOrScript = Annotated[Check, shorthand(lambda script: {"script": script}, Check)]
