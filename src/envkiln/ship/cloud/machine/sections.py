"""The schema of cloud.yaml."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from envkiln.base.platforms import PLATFORMS
from envkiln.base.secrets import without_credentials
from envkiln.ship.cloud.machine.systems import cloud_facts
from envkiln.spec.fleet_model import Driver as DriverVersion
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import AptPackages, Lines, OneOrMany, Section, invalid, matching, one_of, shorthand

CLOUDS = ("aws", "govcloud", "google", "qemu")

_SCHEME = re.compile(r"^https?://")
# Matches a password with a / or a space in it: text that is not a port follows the colon, and an @ comes later.
_BROKEN_PASSWORD = re.compile(r"://[^/@\s:\[]*:(?!(\d*|\$\{\w+\})/)[^/@\s]*[/\s].*@")


def _public(value: object) -> object:
    """Refuse credentials in an address that is stored in the machine image, where any of its users could read them."""
    if isinstance(value, str) and (without_credentials(value) != value or _BROKEN_PASSWORD.search(value)):
        raise invalid("this address contains a password or token", "remove it, since it would be stored in the image")
    return value


def _private(value: object) -> object:
    """Validate an address that may contain a secret, without quoting the address in any message."""
    if isinstance(value, str) and "://" in value:
        if _BROKEN_PASSWORD.search(value):
            raise invalid("the password in this address has a / or a space", "write it as ${VARIABLE}, or a / as %2F")
        if re.search(r"\{\{|[\0\n\r]", value):
            raise invalid("this is not an address", "write one line, with no '{{' in it")
    return value


def _without_scheme(value: object) -> object:
    return Text(_SCHEME.sub("", value), value.origin) if isinstance(value, Text) else value


MachineName = Annotated[
    Text,
    matching(r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?", "a machine's name", "use up to 30 lower-case letters, digits and -"),
]
# Packer evaluates text between double braces as a template, so such text is refused.
Plain = Annotated[Text, matching(r"(?!.*\{\{)[^\0\n\r]+", "plain text", "write one line, with no '{{' in it")]
System = Annotated[Text, one_of("operating system", *cloud_facts().systems)]
PlatformName = Annotated[Text, one_of("architecture", *PLATFORMS)]
Vendor = Annotated[Text, one_of("source of drivers", "nvidia", "os")]
Modules = Annotated[Text, one_of("kind of kernel module", "open", "proprietary")]
RepositoryName = Annotated[
    Text, matching(r"[a-z][a-z0-9-]*", "a repository's name", "use lower-case letters, digits and -")
]
Address = Annotated[
    Text,
    matching(r"https?://\S+( [\w./+-]+)+", "a repository", "write URL SUITE COMPONENT, or URL /"),
    BeforeValidator(_public),
]
Url = Annotated[Text, matching(r"https?://\S+", "a URL", "start it with https://"), BeforeValidator(_public)]
_Prefix = Annotated[
    Text, matching(r"[a-z0-9.-]+(:\d+)?(/[a-z0-9._-]+)*/?", "a registry", "write HOST/PREFIX, in lower case")
]
Registry = Annotated[_Prefix, BeforeValidator(_without_scheme), BeforeValidator(_public)]
DiskSource = Annotated[Plain, BeforeValidator(_private)]
AmiSource = Annotated[Text, matching(r"ami-[0-9a-f]+|\d{12}/\S.*", "an AMI", "write its id, or OWNER/NAME-PATTERN")]
Parameter = Annotated[Text, matching(r"(/[\w.-]+)+/?", "a parameter's path", "write it as /envkiln")]
TagKey = Annotated[
    str, matching(r"(?!aws:|envkiln:)[\w .:/=+@-]{1,128}", "a tag's key", "aws: and envkiln: are reserved")
]
GoogleName = Annotated[
    Text, matching(r"[a-z][a-z0-9-]*", "a name in Google Cloud", "use lower-case letters, digits and -")
]
GoogleProject = Annotated[Text, matching(r"[a-z][a-z0-9.:-]*", "a project's id", "`gcloud projects list` shows them")]
GoogleSource = Annotated[
    Text, matching(r"[a-z][a-z0-9.:-]*/[a-z0-9-]+", "an image", "write PROJECT/FAMILY or PROJECT/IMAGE")
]
Label = Annotated[
    str, matching(r"(?!envkiln-)[a-z0-9_-]{1,63}", "a label", "use lower case, digits, - and _; envkiln- is reserved")
]
BucketAddress = Annotated[Text, matching(r"gs://[\w.-]+(/[\w./-]*)?", "a bucket", "write gs://BUCKET/PREFIX")]
Regions = OneOrMany[Plain]
Accounts = OneOrMany[Annotated[Text, matching(r"\d{12}", "an account's id", "write its 12 digits")]]
Members = OneOrMany[
    Annotated[
        Text, matching(r"(user|group|serviceAccount|domain):\S+", "a principal", "write it as group:ml@example.com")
    ]
]
Filesystems = OneOrMany[Annotated[Text, one_of("file system", "nfs", "efs", "lustre")]]
Networks = OneOrMany[
    Annotated[Text, one_of("network that a machine can be set up for", *cloud_facts().network_modules)]
]
CloudNames = OneOrMany[Annotated[Text, one_of("cloud", *CLOUDS)]]


def _bare(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _bare(item) for key, item in value.items()}
    return [_bare(item) for item in value] if isinstance(value, list) else value and str(value)


PackerSettings = Annotated[dict[str, Any], AfterValidator(_bare)]
"""Settings that are passed to Packer's builder, and override envkiln's own."""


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
            raise invalid("`kms_key` has no effect with `encrypted: false`", "remove one of them", at=self.kms_key)
        if self.encrypted and self.share_with and (self.kms_key or "alias/aws/ebs") == "alias/aws/ebs":
            hint = "name a `kms_key` that those accounts may use, or add `encrypted: false`"
            raise invalid(
                "an AMI that is encrypted with AWS's default key can't be shared", hint, at=self.share_with[0]
            )
        if self.kms_key and self.regions[1:] and not self.kms_key.startswith(("alias/", "mrk-")):
            hint = "name an alias that every region has, or a multi-Region key's id"
            raise invalid("this key exists in only one region, and the AMI is copied to several", hint, at=self.kms_key)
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
    driver: Annotated[Driver | None, shorthand(lambda text: {"version": text})] = None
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
