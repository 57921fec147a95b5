"""Plans the operating system's layers: Debian, Ubuntu's image or another base image."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from envkiln.image.oci import Image
from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import Deb, Lock
from envkiln.plan.inherited import Inherited
from envkiln.plan.recipes import (
    BaseLayer,
    FilesLayer,
    GeneratedState,
    InstalledDebs,
    InstalledDebsWithOwners,
    Stack,
    StateForAnyUid,
    UnpackedDebs,
)


@dataclass(frozen=True)
class System:
    lock: Lock
    image: Image | None
    """The base image, or the parent image that the cell extends."""
    inherited: Inherited | None = None

    @property
    def env(self) -> dict[str, str]:
        return self.image.env if self.image else {}

    @cached_property
    def base(self) -> Stack:
        blobs = self.image.layers if self.image else ()
        layers: Stack = tuple(
            BaseLayer(f"base layer {n}", self.lock.rules, blob.digest, blob) for n, blob in enumerate(blobs, start=1)
        )
        names = base_names(self.lock.rules, self.lock.os, self.lock.debian)
        if self.inherited:
            moved = [deb.name for deb in self.inherited.debs if deb not in self._inherited_debs]
            return self.adding("Debian packages that moved", [*moved, *(names if self.lock.base else ())], layers)
        if self.lock.base:
            return self.adding(f"what {self.lock.os} lacks", names, layers)
        debs = debian_closure(names, self.lock.debian)
        return (InstalledDebs(self.lock.os, self.lock.rules, tuple(debs)),)

    @property
    def bare(self) -> Stack:
        """The fewest system layers that can run a shell."""
        if not self.inherited or self.lock.base:
            return self.base
        history = self.image.config.get("history", ()) if self.image else ()
        debian = (number for number, step in enumerate(history) if step["created_by"].endswith(f": {self.lock.os}"))
        return self.base[next(debian, 0) :][:1]

    @property
    def inherited_steps(self) -> Stack:
        """The layers of the `run` steps in the image that the cell extends."""
        labelled = zip(self.base, self.inherited_origins, strict=False)
        return tuple(layer for layer, label in labelled if label.startswith("envkiln: run "))

    @property
    def inherited_origins(self) -> list[str]:
        return self.image.layer_origins if self.image and self.inherited else []

    @cached_property
    def _inherited_debs(self) -> list[Deb]:
        pinned = {deb.sha256 for deb in self.lock.debian}
        return [deb for deb in self.inherited.debs if deb.sha256 in pinned] if self.inherited else []

    def adding(self, label: str, names: Iterable[str], below: Stack, *, ships: bool = True) -> Stack:
        """Return the layers `below` plus one that installs the named Debian packages, unless they are all installed."""
        installed: list[Deb] = [deb for lower in below if isinstance(lower, InstalledDebs) for deb in lower.debs]
        debs = tuple(debian_closure(names, self.lock.debian, [*self._inherited_debs, *installed]))
        kind = InstalledDebsWithOwners if ships and self.lock.rules.steps_keep_owners else InstalledDebs
        return (*below, kind(label, self.lock.rules, debs, below, ships=ships)) if debs else below

    def state(self, below: Stack, env: Mapping[str, str]) -> GeneratedState:
        label, rules = "generated state", self.lock.rules
        if not rules.ordinary_system:
            return GeneratedState(label, rules, self.bare, below, env)
        # A parent has the same edition, so its settings are already right. Skip its layers to avoid downloading them.
        kinds = (InstalledDebs, FilesLayer) if self.inherited else (BaseLayer, InstalledDebs, FilesLayer)
        settings = tuple(layer for layer in below if isinstance(layer, kinds))
        return StateForAnyUid(label, rules, self.bare, below, env, settings, bool(self.inherited), self.lock.platform)

    def just(self, name: str) -> Stack:
        """Return layers in which the Debian package `name` can run, for use as a build tool.

        Without a base image, the packages are only unpacked, which is quicker than waiting for dpkg.
        """
        if self.lock.base:
            return self.adding(name, [name], self.base, ships=False)
        return (UnpackedDebs(name, self.lock.rules, tuple(debian_closure([name], self.lock.debian)), ships=False),)
