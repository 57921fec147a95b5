"""The interface for building a machine on one cloud.

To add a cloud, subclass `Target` and list it in `machine_images.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint
from envkiln.base.progress import Reporter
from envkiln.cuda.catalog import Catalog
from envkiln.model.lock import Pinned
from envkiln.model.release import MachineImage
from envkiln.ship.cloud.machine.contents import MachineContents
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.store.cache import Cache


class SourceImage(Pinned):
    """The vendor's machine image, such as an Ubuntu AMI, that Packer starts from."""

    id: str
    name: str
    root_device: str = ""


@dataclass(frozen=True)
class MachineBuild:
    """All the inputs that determine a machine image's contents."""

    target: "Target"
    source: SourceImage
    contents: MachineContents

    @property
    def inputs(self) -> str:
        return fingerprint(self.contents, self.source.id, self.target.machine.spec.disk_gb, self.target.image_settings)

    @property
    def name(self) -> str:
        return f"envkiln-{self.target.machine.name}-{self.inputs[:12]}"

    def released(self, cloud: str, region: str, id: str, **details: str) -> MachineImage:
        machine, images = self.target.machine, self.contents.images
        defaults = {("cuda_image" if image.cell.cuda else "cpu_image"): image.tag for image in images}
        known = {"inputs": self.inputs, "locks": self.contents.locks, "disk_gb": str(machine.spec.disk_gb)}
        return MachineImage(
            name=str(machine.name),
            cloud=cloud,
            region=str(region),
            id=id,
            images=tuple(image.reference for image in images),
            details=known | defaults | details,
        )


@dataclass(frozen=True)
class ListedImage:
    """A machine image that envkiln made, as its cloud lists it."""

    place: str
    """The region or project."""
    id: str
    name: str
    created: datetime
    state: str
    is_ready: bool = True


@dataclass(frozen=True)
class TargetContext:
    """The output folder and the services that all targets share."""

    folder: Path
    cache: Cache
    reporter: Reporter
    catalog: Catalog


@dataclass(frozen=True)
class PackerLaunch:
    """The extra settings for one run of Packer, which depend on the host and so are not in a rendered template."""

    settings: dict[str, Any] = field(default_factory=dict)
    """Settings that override those of Packer's builder. A value of None removes a setting."""
    env: dict[str, str] = field(default_factory=dict, repr=False)


class Target(ABC):
    builder: ClassVar[str]
    plugin: ClassVar[str]
    unpinned: ClassVar[SourceImage]
    """A placeholder for the source image, for templates that are only read or validated."""
    source_id: ClassVar[str]
    """The pattern that a source image's id must match, which detects a damaged pin."""

    wanted_source: str
    """The source image that cloud.yaml requests. A pin stays valid while this value is the same."""
    image_settings: object
    """The cloud's settings that affect the image's contents, as opposed to where it is published."""

    def __init__(self, machine: Machine, cloud: str, context: TargetContext) -> None:
        """Set up the build of one machine of cloud.yaml on one cloud.

        A subclass also sets `wanted_source` and `image_settings`, and runs the checks that need no cloud account.
        """
        self.machine = machine
        self.cloud = cloud
        self.context = context

    def __str__(self) -> str:
        return f"{self.machine.name} on {self.cloud}"

    @abstractmethod
    def require_usable(self) -> None:
        """Raise, before anything is started, if the cloud account can't do what cloud.yaml requests."""

    @abstractmethod
    def newest_source(self) -> SourceImage: ...

    @abstractmethod
    def require_source(self, source: SourceImage) -> None:
        """Raise if the pinned source image is no longer available."""

    @abstractmethod
    def builder_settings(self, build: MachineBuild, folder: Path) -> dict[str, Any]:
        """Return the settings for Packer's builder. Files that the settings refer to may be written into `folder`."""

    @contextmanager
    def launching(self) -> Iterator[PackerLaunch]:
        """Yield the extra settings and variables for a run of Packer. They stay valid until the block ends."""
        yield PackerLaunch()

    @abstractmethod
    def peek(self, build: MachineBuild) -> str | None:
        """Return the id of the machine image if it exists. Unlike `find`, this changes nothing and never waits."""

    @abstractmethod
    def find(self, build: MachineBuild) -> MachineImage | None:
        """Return the machine image if it was built. Finish an image that is in progress, and remove one that failed."""

    @abstractmethod
    def adopt(self, build: MachineBuild, artifact: str, folder: Path) -> MachineImage:
        """Finish the image that Packer has just built, and return its entry for the release manifest."""

    @abstractmethod
    def publish(self, build: MachineBuild, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        """Copy the machine image to its other regions and share it, skipping what is already done.

        Yield a result or an error for each region.
        """

    @abstractmethod
    def existing(self) -> list[ListedImage]: ...

    @abstractmethod
    def uses(self, images: list[ListedImage]) -> dict[str, str]:
        """Map the id of each machine image that is in use to a description of what uses it."""

    @abstractmethod
    def is_shared(self, image: ListedImage) -> bool:
        """Return whether other accounts may use the image. Their instances and templates are not visible to us."""

    @abstractmethod
    def remove(self, image: ListedImage) -> None: ...

    def leftovers(self, build: MachineBuild) -> list[str]:
        """Return the cloud resources that a build created and Packer did not remove."""
        return []

    def _require_architecture(self, instance_type: str, architecture: str | None) -> None:
        if architecture and architecture != self.machine.platform.architecture:
            cause = f"{instance_type} is an {architecture} instance type, and the machine is {self.machine.platform}"
            raise self.machine.error(
                cause, hint="name another `instance_type`, or remove it to use the default", at=instance_type
            )

    def _gone(self, source: SourceImage) -> EnvkilnError:
        return EnvkilnError(
            f"{self}: the pinned source image {source.name} is gone, or has changed",
            hint=f"pin the newest with `envkiln cloud lock --update {self.machine.name}`",
        )
