"""A base image's own apt as a resolver, so that its sources, keys and preferences apply."""

from collections.abc import Iterator
from contextlib import contextmanager

from envkiln.lock.system.apt import Apt
from envkiln.lock.system.base_image import BaseImage


@contextmanager
def apt_of(base: BaseImage) -> Iterator[Apt]:
    if not (status := base.entry("var/lib/dpkg/status")) or not base.entry("usr/bin/apt-get"):
        hint = "take a base that is made from Debian or Ubuntu"
        raise base.cell.error("needs Debian packages, and its base has no apt", hint=hint, at=base.cell.spec.base)
    with base.cache.scratch() as home:
        apt = Apt(home, home / "lists", base.sandbox, status.read().decode(errors="replace"))
        apt.configure({})
        apt.run("apt-get", "update", hint="check the base's own apt sources")
        yield apt
