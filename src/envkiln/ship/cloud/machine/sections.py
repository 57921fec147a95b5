"""What cloud.yaml may hold."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from envkiln.base.platforms import PLATFORMS
from envkiln.base.secrets import without_credentials
from envkiln.ship.cloud.machine.systems import cloud_facts
from envkiln.spec.fleet_model import Driver as DriverVersion
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import AptPackages, Lines, Section, invalid, matching, one_of, one_or_many, shorthand

CLOUDS = ("aws", "govcloud", "google", "qemu")

_SCHEME = re.compile(r"^https?://")
# Where a port would be stands something else, and an @ follows: the start of a password.
_BROKEN_PASSWORD = re.compile(r"://[^/@\s:\[]*:(?!(\d*|\$\{\w+\})/)[^/@\s]*[/\s].*@")


def _public(kind: Any) -> Any:
    """For addresses that stay in the image, where all who get it can read them."""

    def check(value: object) -> object:
        if isinstance(value, str) and (without_credentials(value) != value or _BROKEN_PASSWORD.search(value)):
            raise invalid("this address holds a password or token", "it would stay in the image; take it out")
        return value

    return Annotated[kind, BeforeValidator(check)]


def _private(kind: Any) -> Any:
    """For addresses that may hold a secret, which no message may quote."""

    def check(value: object) -> object:
        if isinstance(value, str) and "://" in value:
            if _BROKEN_PASSWORD.search(value):
                raise invalid(
                    "the password in this address has a / or a space", "write it as ${VARIABLE}, or a / as %2F"
                )
            if re.search(r"\{\{|[\0\n\r]", value):
                raise invalid("this is not an address", "write one line, with no '{{' in it")
        return value

    return Annotated[kind, BeforeValidator(check)]


def _without_scheme(value: object) -> object:
    return Text(_SCHEME.sub("", value), value.origin) if isinstance(value, Text) else value


if TYPE_CHECKING:
    MachineName = Text
    Plain = Text
    System = Text
    PlatformName = Text
    Vendor = Text
    Modules = Text
    RepositoryName = Text
    Address = Text
    Url = Text
    Registry = Text
    DiskSource = Text
    AmiSource = Text
    Parameter = Text
    TagKey = str
    GoogleName = Text
    GoogleProject = Text
    GoogleSource = Text
    Label = str
    BucketAddress = Text
    Regions = tuple[Text, ...]
    Accounts = tuple[Text, ...]
    Members = tuple[Text, ...]
    Filesystems = tuple[Text, ...]
    Networks = tuple[Text, ...]
    CloudNames = tuple[Text, ...]
else:
    MachineName = matching(
        r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?", "a machine's name", "use up to 30 lower-case letters, digits and -"
    )
    # Packer's builders would run what is between double braces.
    Plain = matching(r"(?!.*\{\{)[^\0\n\r]+", "plain text", "write one line, with no '{{' in it")
    System = one_of("operating system", *cloud_facts().systems)
    PlatformName = one_of("platform", *PLATFORMS)
    Vendor = one_of("source of drivers", "nvidia", "os")
    Modules = one_of("kind of kernel module", "open", "proprietary")
    RepositoryName = matching(r"[a-z][a-z0-9-]*", "a repository's name", "use lower-case letters, digits and -")
    Address = _public(matching(r"https?://\S+( [\w./+-]+)+", "a repository", "write URL SUITE COMPONENT, or URL /"))
    Url = _public(matching(r"https?://\S+", "a URL", "start it with https://"))
    _Prefix = matching(r"[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*/?", "a registry", "write HOST/PREFIX, in lower case")
    Registry = _public(Annotated[_Prefix, BeforeValidator(_without_scheme)])
    DiskSource = _private(Plain)
    AmiSource = matching(r"ami-[0-9a-f]+|\d{12}/\S.*", "an AMI", "write its id, or OWNER/NAME-PATTERN")
    Parameter = matching(r"(/[\w.-]+)+/?", "a parameter's path", "write it as /envkiln")
    TagKey = matching(r"(?!aws:|envkiln:)[\w .:/=+@-]{1,128}", "a tag's key", "aws: and envkiln: are taken")
    GoogleName = matching(r"[a-z][a-z0-9-]*", "a name in Google Cloud", "use lower-case letters, digits and -")
    GoogleProject = matching(r"[a-z][a-z0-9.:-]*", "a project's id", "`gcloud projects list` shows them")
    GoogleSource = matching(r"[a-z][a-z0-9.:-]*/[a-z0-9-]+", "an image", "write PROJECT/FAMILY or PROJECT/IMAGE")
    Label = matching(r"(?!envkiln-)[a-z0-9_-]{1,63}", "a label", "use lower case, digits, - and _; envkiln- is taken")
    BucketAddress = matching(r"gs://[\w.-]+(/[\w./-]*)?", "a bucket", "write gs://BUCKET/PREFIX")
    Regions = one_or_many(Plain)
    Accounts = one_or_many(matching(r"\d{12}", "an account's id", "write its 12 digits"))
    Members = one_or_many(
        matching(r"(user|group|serviceAccount|domain):\S+", "a principal", "write it as group:ml@example.com")
    )
    Filesystems = one_or_many(one_of("file system", "nfs", "efs", "lustre"))
    Networks = one_or_many(one_of("network that a machine can be set up for", *cloud_facts().network_modules))
    CloudNames = one_or_many(one_of("cloud", *CLOUDS))


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _bare(item) for key, item in value.items()}
    return [_bare(item) for item in value] if isinstance(value, list) else value and str(value)


PackerSettings = Annotated[dict[str, Any], AfterValidator(_bare)]
"""Passed to the builder, over envkiln's own."""


class Driver(Section):
    version: DriverVersion
    vendor: Vendor | None = Field(None, alias="from")
    modules: Modules | None = None
    fabric_manager: bool | None = None


class Repository(Section):
    address: Address
    key: Url


class AwsSection(Section):
    regions: Regions
    profile: Plain | None = None
    source: AmiSource | None = None
    instance_type: Plain | None = None
    encrypted: bool = True
    kms_key: Plain | None = None
    public: bool = False
    share_with: Accounts = ()
    tags: dict[TagKey, Plain] = Field({})
    ssm_prefix: Parameter | None = None
    packer: PackerSettings = Field({})

    @model_validator(mode="after")
    def _can_be_published(self) -> Self:
        if not self.regions:
            raise invalid("there are no regions", "list them; the image is built in the first")
        if self.encrypted and self.public:
            raise invalid("an encrypted AMI can't be public", "add `encrypted: false`")
        if self.kms_key and not self.encrypted:
            raise invalid("`kms_key` has no use with `encrypted: false`", "remove one of them", at=self.kms_key)
        if self.encrypted and self.share_with and (self.kms_key or "alias/aws/ebs") == "alias/aws/ebs":
            hint = "name a `kms_key` that those accounts may use, or add `encrypted: false`"
            raise invalid("an AMI under AWS's default key can't be shared", hint, at=self.share_with[0])
        if self.kms_key and self.regions[1:] and not self.kms_key.startswith(("alias/", "mrk-")):
            hint = "name an alias that every region has, or a multi-Region key's id"
            raise invalid("this key is in one region only", hint, at=self.kms_key)
        return self


class GoogleImages(Section):
    project: GoogleProject
    public: bool = False
    share_with: Members = ()
    labels: dict[Label, Label] = Field({})


class GoogleSection(GoogleImages):
    zone: GoogleName
    source: GoogleSource | None = None
    instance_type: GoogleName | None = None
    packer: PackerSettings = Field({})


class GoogleImport(GoogleImages):
    bucket: BucketAddress


class QemuSection(Section):
    source: DiskSource
    import_to_google: GoogleImport | None = None
    packer: PackerSettings = Field({})


class MachineEntry(Section):
    never_empty = ("driver",)

    os: System
    cells: Lines
    platform: PlatformName | None = None
    registry: Registry | None = None
    driver: Annotated[Driver | None, shorthand(lambda text: {"version": text}, Driver)] = None
    disk_gb: int = Field(100, ge=4, le=16384)
    apt: AptPackages = ()
    filesystems: Filesystems | None = None
    networks: Networks = ()
    monitoring: bool = True
    repositories: dict[RepositoryName, Repository] = Field({})
    clouds: CloudNames | None = None
    aws: AwsSection | None = None
    govcloud: AwsSection | None = None
    google: GoogleSection | None = None
    qemu: QemuSection | None = None


class CloudFile(Section):
    defaults: dict[str, Any] | None = None
    machines: dict[MachineName, MachineEntry]
