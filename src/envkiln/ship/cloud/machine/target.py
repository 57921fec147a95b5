"""A machine on one cloud. A new cloud is a subclass, and a line in `machine_images.py`."""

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
    """The image that a build starts from."""

    id: str
    name: str
    root_device: str = ""


@dataclass(frozen=True)
class MachineBuild:
    """All that decides what is on an image."""

    target: "Target"
    source: SourceImage
    contents: MachineContents

    @property
    def inputs(self) -> str:
        return fingerprint(self.contents, self.source.id, self.target.machine.spec.disk_gb, self.target.shaping)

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
    """An image that envkiln made, as its cloud lists it."""

    place: str
    """The region or project."""
    id: str
    name: str
    created: datetime
    state: str
    is_ready: bool = True


@dataclass(frozen=True)
class TargetContext:
    """What targets work with."""

    folder: Path
    cache: Cache
    reporter: Reporter
    catalog: Catalog


@dataclass(frozen=True)
class PackerLaunch:
    """What a run of Packer gets from this host and this moment, and a rendered template does not."""

    settings: dict[str, Any] = field(default_factory=dict)
    """Over the builder's. None takes one out."""
    env: dict[str, str] = field(default_factory=dict, repr=False)


class Target(ABC):
    builder: ClassVar[str]
    plugin: ClassVar[str]
    unpinned: ClassVar[SourceImage]
    """Stands for the source in a template that is only read or validated."""
    source_id: ClassVar[str]
    """The pattern of a source's id, by which a damaged pin is known."""

    wanted_source: str
    """What cloud.yaml asks for. A pin holds while this stays the same."""
    shaping: object
    """The cloud's settings that change the image, and not merely where it goes."""

    def __init__(self, machine: Machine, cloud: str, context: TargetContext) -> None:
        """A subclass also sets `wanted_source` and `shaping`, and checks all that it can without a network."""
        self.machine = machine
        self.cloud = cloud
        self.context = context

    def __str__(self) -> str:
        return f"{self.machine.name} on {self.cloud}"

    @abstractmethod
    def require_usable(self) -> None:
        """Fails now, before anything is started, if the account can't do what is asked."""

    @abstractmethod
    def newest_source(self) -> SourceImage: ...

    @abstractmethod
    def require_source(self, source: SourceImage) -> None:
        """Fails if a pinned source can't be had any more."""

    @abstractmethod
    def builder_settings(self, build: MachineBuild, folder: Path) -> dict[str, Any]:
        """For Packer. It may write files that they name into the template's folder."""

    @contextmanager
    def launching(self) -> Iterator[PackerLaunch]:
        """Lasts while Packer builds."""
        yield PackerLaunch()

    @abstractmethod
    def peek(self, build: MachineBuild) -> str | None:
        """The id of the image that `find` would give. It changes nothing, and waits for nothing."""

    @abstractmethod
    def find(self, build: MachineBuild) -> MachineImage | None:
        """The image, if it has been built. It finishes one that is under way, and removes one that failed."""

    @abstractmethod
    def adopt(self, build: MachineBuild, artifact: str, folder: Path) -> MachineImage:
        """Takes what Packer has just made."""

    @abstractmethod
    def publish(self, build: MachineBuild, built: MachineImage) -> Iterator[MachineImage | EnvkilnError]:
        """Does only what is still to do. A place that fails does not stop the others."""

    @abstractmethod
    def existing(self) -> list[ListedImage]: ...

    @abstractmethod
    def uses(self, images: list[ListedImage]) -> dict[str, str]:
        """By id, what depends on each image that is in use."""

    @abstractmethod
    def is_shared(self, image: ListedImage) -> bool:
        """Whether other accounts may use it. Their instances and templates can't be seen."""

    @abstractmethod
    def remove(self, image: ListedImage) -> None: ...

    def leftovers(self, build: MachineBuild) -> list[str]:
        """What a build started and Packer did not remove."""
        return []

    def _require_architecture(self, instance_type: str, architecture: str | None) -> None:
        if architecture and architecture != self.machine.platform.architecture:
            cause = f"{instance_type} is an {architecture} instance type, and the machine is {self.machine.platform}"
            raise self.machine.error(cause, hint="name another type, or none", at=instance_type)

    def _gone(self, source: SourceImage) -> EnvkilnError:
        return EnvkilnError(
            f"{self}: the pinned source image {source.name} is gone, or has changed",
            hint=f"pin the newest with `envkiln cloud lock --update {self.machine.name}`",
        )
