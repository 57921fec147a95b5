"""Plans what lies under the packages: Debian, or a base image."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from envkiln.image.oci import Image
from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import Deb, Lock
from envkiln.plan.recipes import BaseLayer, InstalledDebs, Stack, UnpackedDebs


@dataclass(frozen=True)
class System:
    lock: Lock
    image: Image | None
    """The base image."""

    @property
    def env(self) -> dict[str, str]:
        return self.image.env if self.image else {}

    @cached_property
    def base(self) -> Stack:
        if self.lock.base:
            blobs = self.image.layers if self.image else ()
            return tuple(BaseLayer(f"base layer {n}", blob.digest, blob) for n, blob in enumerate(blobs, start=1))
        debs = debian_closure(base_names(self.lock.os, self.lock.debian), self.lock.debian)
        return (InstalledDebs(self.lock.os, tuple(debs)),)

    def adding(self, label: str, names: Iterable[str], below: Stack, *, ships: bool = True) -> Stack:
        """`below`, with a layer for the named packages if it lacks any."""
        installed: list[Deb] = [deb for lower in below if isinstance(lower, InstalledDebs) for deb in lower.debs]
        debs = tuple(debian_closure(names, self.lock.debian, installed))
        return (*below, InstalledDebs(label, debs, below, ships=ships)) if debs else below

    def just(self, name: str) -> Stack:
        """A root in which a package runs, and that doesn't wait for dpkg."""
        if self.lock.base:
            return self.adding(name, [name], self.base, ships=False)
        return (UnpackedDebs(name, tuple(debian_closure([name], self.lock.debian)), ships=False),)
