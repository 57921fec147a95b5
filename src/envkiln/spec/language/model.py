"""The language of matrix and feature files. The JSON Schema is generated from these types."""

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
    """NVIDIA's images are tagged 12.4.1, and packages tell only 12.4."""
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
    """What lies at a path in the image. With none of `from`, `url`, `text` and `link`, an empty folder."""

    source: Line | None = Field(None, alias="from", description="A file or folder to copy")
    url: Line | None = Field(None, description="A file to download")
    sha256: Sha256 | None = Field(None, description="Its hash; without one, the lock pins what it finds")
    text: Words | None = Field(None, description="The file's content")
    link: Line | None = Field(None, description="The target of a symbolic link")
    mode: Mode | None = Field(None, description="Octal; by default 755 for folders and programs, else 644")
    owner: Owner | None = Field(None, description="UID:GID; by default root")
    exclude: Lines = Field((), description="Patterns, as in .gitignore, for more to leave out of a folder")
    include: Lines = Field((), description="Patterns for what to take from a folder although it is ignored")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.source, self.url, self.text, self.link)) > 1:
            raise invalid("a file has one of `from`, `url`, `text` and `link`", "keep one of them")
        if self.sha256 and not self.url:
            raise invalid("`sha256` is the hash of a download", "give its address under `url`, or remove the hash")
        if (self.exclude or self.include) and not self.source:
            raise invalid("`exclude` and `include` choose from a folder", "name it under `from`")
        return self


class Account(Section):
    uid: int = Field(ge=1, le=2_000_000)
    gid: int | None = Field(None, ge=0, le=2_000_000, description="The uid by default")
    home: ImagePath = Field(description="A folder that is made for it")
    group: Name | None = Field(None, description="The name of its group, if that is new; by default its own")
    shell: ImagePath | None = Field(None, description="Its login shell; /bin/bash by default")
    skeleton: bool = Field(False, description="Fill its home from /etc/skel, with the mode that useradd would give it")


class Index(Section):
    url: Line
    only: Lines = Field((), description="The projects, or globs of them, that it is asked for; by default all")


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
    why: Line
    hint: Line


class Contents(Section):
    """What goes into an image. Lists add up, mappings merge, and the last single value wins."""

    os: OperatingSystem | None = Field(None, description="The operating system; debian-12 by default")
    base: Line | None = Field(
        None, description="An image to build on instead of `os`: REGISTRY/NAME:TAG, oci:DIR[:NAME] or none"
    )
    base_python: bool | None = Field(None, description="Use the base's Python and frameworks instead of conda's")
    features: OneOrMany[FeatureUse] = Field((), description="Features, each a name or `NAME: {OPTION: VALUE}`")
    apt: AptPackages = Field((), description="Debian packages")
    conda: Lines = Field((), description="conda match specs")
    channels: Lines = Field((), description="conda channels that are searched before conda-forge")
    conda_cli: bool | None = Field(None, description="Install the `conda` command; true by default, unless `slim`")
    pip: Lines = Field((), description="Lines of a requirements file, such as `numpy<2` or `-r FILE`")
    pip_dependencies_of: Lines = Field((), description="Requirements of which only the dependencies are installed")
    pip_overrides: Lines = Field((), description="Requirements that replace what any package asks of those projects")
    pip_exclude: Lines = Field((), description="Projects that are left out, whichever package asks for them")
    exclude_newer: DayOrPeriod | None = Field(
        None,
        description="Take no conda or PyPI package published after this date, or in a period such as the last 7 days",
    )
    as_of: DayOrNone | None = Field(
        None, description="Prefer the packages of this date; none takes the newest, even beside an old pin"
    )
    indexes: Indexes = Field((), description="Package indexes that are searched before the default one")
    from_pypi: FrameworkNames = Field((), description="Frameworks to take from PyPI instead of conda-forge")
    env: dict[Variable, Words] = Field({}, description="Environment variables; no shell reads their values")
    prepend: dict[Variable, Lines] = Field({}, description="Folders to put first in PATH and its like")
    files: dict[ImagePath, Annotated[File, shorthand(lambda path: {"from": path})]] = Field(
        {}, description="Paths in the image, each with the file or folder to copy there"
    )
    models: HubModels = Field((), description="Models from the Hugging Face hub, which then load with no network")
    certificates: CertificateFiles = Field(
        (), description="Files with certificates that every program in the image trusts"
    )
    accounts: dict[Name, Account] = Field({}, description="Users to add, each with a group and a home")
    sources: dict[Name, Source] = Field({}, description="Code to compile")
    sm: SmTargets | None = Field(
        None, description="What sources compile for, such as [70, 80]; by default the fleet's GPUs"
    )
    run: OneOrMany[StepOrScript] = Field((), description="Shell steps")
    checks: dict[Line, CheckOrScript] = Field({}, description="What `envkiln test` runs in the image")
    uses: Uses = Field((), description="What the image must be fit for, so that a finding about it is an error")
    labels: dict[Line, Words] = Field({}, description="Image labels")
    workdir: ImagePath | None = Field(None, description="The working folder, made if it is missing")
    user: User | None = Field(None, description="Who commands run as")
    command: tuple[Words, ...] | None = Field(None, description="The default command and its arguments")
    entrypoint: tuple[Words, ...] | None = Field(None, description="What starts, with the command as its arguments")
    ports: Ports = Field((), description="Ports that it listens on, such as 8888 or 53/udp")
    volumes: ImagePaths = Field((), description="Folders that a runtime keeps outside the container's layers")
    stop_signal: Signal | None = Field(None, description="What asks it to end; SIGTERM by default")
    healthcheck: HealthcheckOrCommand | None = Field(None, description="How a runtime tells that the container works")
    slim: bool | None = Field(None, description="Leave out package managers, headers, static libraries, docs and tests")
    bytecode: bool | None = Field(None, description="Compile Python files; true by default")
    compression: Compression | None = Field(
        None, description="Of layers; by default zstd if fleet.yaml allows, else gzip"
    )
    refuse: Refusal | None = Field(None, description="Under `when`: why those cells can't have this")
    when: tuple["Conditional", ...] = Field((), description="Contents for some cells only")


class Conditional(Contents):
    """Contents for the cells that match all of `if` and not all of `unless`."""

    if_: dict[Line, Patterns] = Field({}, alias="if", description="Axes or options, with versions, globs or ranges")
    unless: dict[Line, Patterns] = Field({}, description="Like `if`, negated")


class Axes(Section):
    """A list is an axis, and the cells are the product of the axes."""

    never_empty = AXES

    python: Pythons | None = Field(None, description="Python versions")
    cuda: Cudas | None = Field(None, description="CUDA versions; none is a CPU cell")
    pytorch: Versions | None = Field(None, description="PyTorch versions")
    tensorflow: Versions | None = Field(None, description="TensorFlow versions")
    jax: Versions | None = Field(None, description="JAX versions")
    platform: Platforms | None = Field(None, description="Target platforms; linux/amd64 by default")

    def axes(self) -> dict[str, tuple[Text, ...]]:
        return {axis: values for axis in AXES if (values := getattr(self, axis)) is not None}


class From(Section):
    """A file that names packages in another tool's format."""

    file: Line = Field(description="An environment.yml, a requirements file, a pyproject.toml or a lock")
    also: Lines = Field((), description="More such files, whose packages are installed together with the first's")
    extras: Lines = Field((), description="The project's extras to take too")
    groups: Lines = Field((), description="Dependency groups, conda-lock's categories, or pixi's environment")
    keep_channels: bool = Field(False, description="Use `defaults`, `pytorch` and `nvidia` if the file names them")
    without: Lines = Field((), description="Packages whose lines are left out")


class Variant(Axes, Contents):
    """Axes, and the contents of their cells."""

    from_: Annotated[From, shorthand(lambda file: {"file": file})] | None = Field(
        None, alias="from", description="A file to take packages from, and the axes that are not given here"
    )


class Environment(Variant):
    extends: Line | None = Field(
        None, description="What to add to: cells of this matrix, a lock file, or an image that envkiln built"
    )
    awaits: Lines = Field((), description="Paths that are still to come. Until then it is listed, and can't be locked")
    exclude: tuple[Axes, ...] = Field((), description="Combinations to leave out of the product")
    include: tuple[Variant, ...] = Field((), description="More cells, or more contents for some")


def awaited_paths(parts: tuple[Variant, ...]) -> list[Text]:
    named = (path for part in parts if isinstance(part, Environment) for path in part.awaits)
    return [path for path in named if not path.as_path().exists()]


class MatrixFile(Section):
    is_whole_file = True

    defaults: Variant | None = Field(None, description="Merged under every environment")
    environments: dict[Name, Environment] = Field(description="Each is a repository of images")


class FeatureFile(Contents):
    is_whole_file = True

    description: Words | None = Field(None, description="What the feature gives an image")
    options: dict[Line, Any] = Field({}, description="Options with their defaults, used as ${{ NAME }}")
    required: Lines = Field((), description="The options that a user of the feature must give")
