"""Plans the Debian layers."""

from collections.abc import Iterable
from functools import cached_property

from envkiln.lock.closure import base_names, debian_closure
from envkiln.lock.model import Deb, Lock
from envkiln.plan.recipes import Debian, DebianFiles, Stack


class System:
    def __init__(self, lock: Lock) -> None:
        self.lock = lock

    @cached_property
    def base(self) -> Stack:
        debs = debian_closure(base_names(self.lock.os, self.lock.debian), self.lock.debian)
        return (Debian(self.lock.os, tuple(debs)),)

    def adding(self, label: str, names: Iterable[str], below: Stack, *, ships: bool = True) -> Stack:
        """`below`, with a layer for the named packages if it lacks any."""
        installed: list[Deb] = [deb for each in below if isinstance(each, Debian) for deb in each.debs]
        debs = tuple(debian_closure(names, self.lock.debian, installed))
        return (*below, Debian(label, debs, below, ships=ships)) if debs else below

    def just(self, *names: str) -> Stack:
        """A root in which the named packages run, and that doesn't wait for dpkg."""
        return (DebianFiles(" and ".join(names), tuple(debian_closure(names, self.lock.debian)), ships=False),)
