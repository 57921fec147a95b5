"""The keys of matrix and feature files. The JSON Schema is generated from these types."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from envkiln.base.platforms import PLATFORMS
from envkiln.base.versions import series
from envkiln.spec.language.certificate_files import CertificateFiles
from envkiln.spec.language.document import Items, Text
from envkiln.spec.language.fields import (
    AptPackages,
    ImagePath,
    Line,
    Lines,
    Name,
    OneOrMany,
    Section,
    T,
    Variable,
    Words,
    invalid,
    matching,
    one_of,
    shorthand,
)
from envkiln.spec.language.healthcheck import HealthcheckOrCommand
from envkiln.spec.language.hub_model import HubModels
from envkiln.spec.language.period import PERIOD, is_a_period
from envkiln.spec.language.source import CheckOrScript, Sha256, Source, StepOrScript

FRAMEWORKS = ("pytorch", "tensorflow", "jax")
AXES = ("python", "cuda", *FRAMEWORKS, "platform")
ABSENT = "none"


def _with_nulls_as_absent(values: object) -> object:
    if not isinstance(values, Items):
        return values
    spelled = list(values)
    for place, origin in values.nulls.items():
        spelled.insert(place, Text(ABSENT, origin))
    return spelled


def _cuda_series(version: Text) -> Text:
    """Shorten a CUDA version such as 12.4.1, as in NVIDIA's image tags, to 12.4.

    Packages specify only those two numbers.
    """
    return version if version.count(".") < 2 else Text(series(version), version.origin)


def _with_protocol(port: Text) -> Text:
    number, _, protocol = port.partition("/")
    if not 0 < int(number) < 2**16:
        raise invalid(f"there is no port {number}", "ports go from 1 to 65535", at=port)
    return Text(f"{int(number)}/{protocol or 'tcp'}", port.origin)


_OptionalAxis = Annotated[tuple[T, ...], shorthand(lambda text: [text], _with_nulls_as_absent)]
Pythons = OneOrMany[Annotated[Text, matching(r"3\.\d+(\.\d+)?", "a Python 3 version", "write it like 3.12 or 3.12.4")]]
Patterns = _OptionalAxis[Line]
_Cuda = Annotated[Text, matching(r"none|\d+\.\d+(\.\d+)?", "a CUDA version", "write it like 12.4, or none")]
Cudas = _OptionalAxis[Annotated[_Cuda, AfterValidator(_cuda_series)]]
Versions = _OptionalAxis[Annotated[Text, matching(r"none|\d+(\.\d+){0,3}", "a version", "write it like 2.5, or none")]]
SmTargets = OneOrMany[Annotated[Text, matching(r"[1-9]\d?\.?\d", "a compute capability", "write it like 80 or 8.0")]]
Platforms = OneOrMany[Annotated[Text, one_of("platform", *PLATFORMS)]]
FrameworkNames = OneOrMany[Annotated[Text, one_of("framework", *FRAMEWORKS)]]
OperatingSystem = Annotated[Text, one_of("os", "debian-12", "debian-13", "ubuntu-22.04", "ubuntu-24.04")]
Compression = Annotated[Text, one_of("compression", "gzip", "zstd")]
Ports = OneOrMany[
    Annotated[
        Text,
        matching(r"\d{1,5}(/(tcp|udp))?", "a port", "write it like 8888 or 53/udp"),
        AfterValidator(_with_protocol),
    ]
]
ImagePaths = OneOrMany[ImagePath]
Signal = Annotated[
    Text, one_of("signal", *(f"SIG{name}" for name in ("HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "TERM", "WINCH")))
]
Use = Annotated[Text, one_of("use", "any-uid", "apptainer", "compile", "rdma")]
Uses = OneOrMany[Use]
Mode = Annotated[Text, matching(r"[0-7]{3,4}", "a file mode", "write it in octal, like 644")]
Owner = Annotated[Text, matching(r"\d{1,6}:\d{1,6}", "an owner", "write it as UID:GID, like 1000:1000")]
User = Annotated[Text, matching(r"[\w.-]+(:[\w.-]+)?", "a user", "write it as NAME, UID or UID:GID")]


class File(Section):
    """A file, folder or link in the image. Without `from`, `url`, `text` or `link`, it is an empty folder."""

    source: Line | None = Field(None, alias="from", description="A local file or folder to copy, relative to this file")
    url: Line | None = Field(None, description="The URL of a file to download")
    sha256: Sha256 | None = Field(None, description="The download's SHA-256. If omitted, the lock records it")
    text: Words | None = Field(None, description="The file's content")
    link: Line | None = Field(None, description="The target of a symbolic link")
    mode: Mode | None = Field(
        None, description="Permissions in octal. Default: 755 for folders and programs, otherwise 644"
    )
    owner: Owner | None = Field(None, description="The owner, as UID:GID. Default: root")
    exclude: Lines = Field((), description="More files to leave out of the folder, as .gitignore patterns")
    include: Lines = Field((), description="Files to copy from the folder even though they are ignored, as patterns")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.source, self.url, self.text, self.link)) > 1:
            raise invalid("a file can have only one of `from`, `url`, `text` and `link`", "keep one of them")
        if self.sha256 and not self.url:
            raise invalid("`sha256` applies only to a download", "add the download's `url`, or remove `sha256`")
        if (self.exclude or self.include) and not self.source:
            raise invalid("`exclude` and `include` apply only to a copied folder", "name the folder under `from`")
        return self


class Account(Section):
    uid: int = Field(ge=1, le=2_000_000, description="The numeric user ID")
    gid: int | None = Field(None, ge=0, le=2_000_000, description="The numeric group ID. Default: the same as `uid`")
    home: ImagePath = Field(description="The home folder, which envkiln creates")
    group: Name | None = Field(None, description="The group's name, if the group is new. Default: the user's name")
    shell: ImagePath | None = Field(None, description="The login shell. Default: /bin/bash")
    skeleton: bool = Field(False, description="Fill the home folder from /etc/skel and set its mode, as useradd does")


class Index(Section):
    url: Line = Field(description="The URL of the index, such as https://HOST/simple")
    only: Lines = Field((), description="The projects to look up on this index, as names or globs. Default: all")


def _real_day(day: Text) -> Text:
    try:
        if day != ABSENT and not is_a_period(day):
            datetime.fromisoformat(day)
    except ValueError:
        raise invalid(f"{str(day)!r} is not a date", "write it like 2023-06-30", at=day) from None
    return day


Indexes = OneOrMany[Annotated[Index, shorthand(lambda url: {"url": url})]]
DayOrPeriod = Annotated[
    Text,
    matching(
        rf"\d{{4}}-\d\d-\d\d([T ].+)?|{PERIOD}",
        "a date or a period",
        "write it like 2023-06-30, or like 7 days; a period is up to 9999 hours, days or weeks",
    ),
    AfterValidator(_real_day),
]
DayOrNone = Annotated[
    Text, matching(r"none|\d{4}-\d\d-\d\d", "a date", "write it like 2023-06-30, or none"), AfterValidator(_real_day)
]


def _feature_with_options(value: object) -> object:
    if isinstance(value, dict):
        if len(value) != 1:
            raise invalid("expected one feature with its options", "write it as `- NAME: {OPTION: VALUE}`")
        return {name: options or {} for name, options in value.items()}
    return {value: {}} if isinstance(value, Text) else value


FeatureUse = Annotated[
    dict[Name, dict[Line, Any]],
    BeforeValidator(_feature_with_options, json_schema_input_type=str | dict[str, dict[str, Any] | None]),
]


class Refusal(Section):
    why: Line = Field(description="The error message")
    hint: Line = Field(description="What the user should do instead")


class Contents(Section):
    """The contents of an image. When parts are merged, lists are joined, mappings merge, and the last scalar wins."""

    os: OperatingSystem | None = Field(None, description="The operating system. Default: debian-12")
    base: Line | None = Field(
        None, description="An image to build on instead of `os`: REGISTRY/NAME:TAG, oci:DIR[:NAME] or none"
    )
    base_python: bool | None = Field(
        None, description="Use the base image's Python and frameworks instead of installing them with conda"
    )
    features: OneOrMany[FeatureUse] = Field(
        (), description="Features to add, each written as NAME or `NAME: {OPTION: VALUE}`"
    )
    apt: AptPackages = Field((), description="Debian or Ubuntu packages to install, as NAME or NAME=VERSION")
    conda: Lines = Field((), description="conda packages to install, such as `numpy` or `scipy>=1.13`")
    channels: Lines = Field((), description="conda channels to search before conda-forge")
    conda_cli: bool | None = Field(None, description="Install the `conda` command. Default: true, unless `slim` is set")
    pip: Lines = Field(
        (), description="Python packages to install, as requirements.txt lines such as `numpy<2` or `-r FILE`"
    )
    pip_dependencies_of: Lines = Field(
        (), description="Install the dependencies of these packages, but not the packages themselves"
    )
    pip_overrides: Lines = Field(
        (), description="Requirements that override the versions which other packages require, like uv's overrides"
    )
    pip_exclude: Lines = Field((), description="Python packages to leave out, even if another package depends on them")
    exclude_newer: DayOrPeriod | None = Field(
        None,
        description="Ignore conda and PyPI packages published after a date, or within a recent period such as `7 days`",
    )
    as_of: DayOrNone | None = Field(
        None,
        description="Prefer versions current on this date. none prefers the newest, even next to an old pin",
    )
    indexes: Indexes = Field((), description="Python package indexes to search before the default index")
    from_pypi: FrameworkNames = Field((), description="Frameworks to install from PyPI instead of conda-forge")
    env: dict[Variable, Words] = Field(
        {}, description="Environment variables. Values are literal: $NAME is not expanded"
    )
    prepend: dict[Variable, Lines] = Field(
        {}, description="Folders to put at the front of search paths such as PATH or LD_LIBRARY_PATH"
    )
    files: dict[ImagePath, Annotated[File, shorthand(lambda path: {"from": path})]] = Field(
        {}, description="Files to add. Each key is a path in the image, and its value says what to put there"
    )
    models: HubModels = Field(
        (), description="Hugging Face Hub models to store in the image, so that they load offline"
    )
    certificates: CertificateFiles = Field(
        (), description="Files with CA certificates that programs in the image should trust"
    )
    accounts: dict[Name, Account] = Field({}, description="Users to add, each with a group and a home folder")
    sources: dict[Name, Source] = Field({}, description="Code to build from source and install, by name")
    sm: SmTargets | None = Field(
        None, description="The GPU compute capabilities to compile sources for, such as [70, 80]. Default: the fleet's"
    )
    run: OneOrMany[StepOrScript] = Field(
        (), description="Shell commands to run during the build, like a Dockerfile's RUN"
    )
    checks: dict[Line, CheckOrScript] = Field(
        {}, description="Named shell commands that `envkiln test` runs in the image"
    )
    uses: Uses = Field(
        (), description="Uses that the image must support. Audit findings that break one of them become errors"
    )
    labels: dict[Line, Words] = Field({}, description="Image labels")
    workdir: ImagePath | None = Field(None, description="The working folder. It is created if it is missing")
    user: User | None = Field(None, description="The user that the container runs as: NAME, UID or UID:GID")
    command: tuple[Words, ...] | None = Field(
        None, description="The default command and its arguments, like a Dockerfile's CMD"
    )
    entrypoint: tuple[Words, ...] | None = Field(
        None, description="The program that starts with the container. It gets `command` as its arguments"
    )
    ports: Ports = Field((), description="Ports that the container listens on, such as 8888 or 53/udp")
    volumes: ImagePaths = Field((), description="Folders to declare as volumes, like a Dockerfile's VOLUME")
    stop_signal: Signal | None = Field(None, description="The signal that stops the container. Default: SIGTERM")
    healthcheck: HealthcheckOrCommand | None = Field(
        None, description="A command that tests whether the container is healthy, like a Dockerfile's HEALTHCHECK"
    )
    slim: bool | None = Field(None, description="Leave out package managers, headers, static libraries, docs and tests")
    bytecode: bool | None = Field(None, description="Precompile Python files to .pyc. Default: true")
    compression: Compression | None = Field(
        None,
        description="Layer compression. Default: zstd if every node type in fleet.yaml supports it, otherwise gzip",
    )
    refuse: Refusal | None = Field(
        None, description="Use under `when` to fail the matching cells with your own error message"
    )
    when: tuple["Conditional", ...] = Field(
        (), description="Contents to add only to the cells that match `if` or `unless`"
    )


class Conditional(Contents):
    """Contents for only some cells: those that match every entry of `if`, unless they match every entry of `unless`."""

    if_: dict[Line, Patterns] = Field(
        {}, alias="if", description="Apply when all these axes or options match. Values are versions, globs or ranges"
    )
    unless: dict[Line, Patterns] = Field({}, description="Do not apply when all these axes or options match")


class Axes(Section):
    """The versions to build. Each key is an axis, and there is one cell for every combination of their values."""

    never_empty = AXES

    python: Pythons | None = Field(None, description="Python versions, such as [3.11, 3.12]")
    cuda: Cudas | None = Field(None, description="CUDA versions, such as 12.6. none gives a CPU-only cell")
    pytorch: Versions | None = Field(None, description="PyTorch versions")
    tensorflow: Versions | None = Field(None, description="TensorFlow versions")
    jax: Versions | None = Field(None, description="JAX versions")
    platform: Platforms | None = Field(None, description="Architectures to build for. Default: linux/amd64")

    def axes(self) -> dict[str, tuple[Text, ...]]:
        return {axis: values for axis in AXES if (values := getattr(self, axis)) is not None}


class From(Section):
    """A list of packages in another tool's format."""

    file: Line = Field(description="An environment.yml, a requirements file, a pyproject.toml or a lock")
    also: Lines = Field((), description="More files whose packages are installed together with those of `file`")
    extras: Lines = Field((), description="The project's extras to install")
    groups: Lines = Field(
        (), description="Dependency groups or conda-lock categories to install, or a pixi environment"
    )
    keep_channels: bool = Field(
        False, description="Keep the file's `defaults`, `pytorch` and `nvidia` channels instead of using conda-forge"
    )
    without: Lines = Field((), description="Packages in the file to leave out")


class Variant(Axes, Contents):
    """A set of axes, and the contents of the cells that they produce."""

    from_: Annotated[From, shorthand(lambda file: {"file": file})] | None = Field(
        None, alias="from", description="A file to read packages from. Axes that you omit are inferred from it"
    )


class Environment(Variant):
    extends: Line | None = Field(
        None,
        description="What to build on: cells of this matrix, a lock file, or an image that envkiln built",
    )
    awaits: Lines = Field(
        (), description="Local paths that don't exist yet. Until they do, the environment can be listed but not locked"
    )
    exclude: tuple[Axes, ...] = Field((), description="Combinations of axis values to skip")
    include: tuple[Variant, ...] = Field(
        (), description="Extra cells, or extra contents for the cells with these axis values"
    )


def awaited_paths(parts: tuple[Variant, ...]) -> list[Text]:
    named = (path for part in parts if isinstance(part, Environment) for path in part.awaits)
    return [path for path in named if not path.as_path().exists()]


class MatrixFile(Section):
    is_whole_file = True

    defaults: Variant | None = Field(
        None, description="Settings for every environment. An environment's own settings are merged over them"
    )
    environments: dict[Name, Environment] = Field(
        description="The environments by name. Each becomes an image repository, with a tag for each cell"
    )


class FeatureFile(Contents):
    is_whole_file = True

    description: Words | None = Field(None, description="What the feature adds to an image")
    options: dict[Line, Any] = Field(
        {}, description="The feature's options and their defaults. Refer to one as ${{ NAME }}"
    )
    required: Lines = Field((), description="The options that a user of the feature must give")
