"""Finds the NVIDIA libraries that a binary needs, from its linked libraries and the library names in its strings.

A package that must also start without a GPU loads them with `dlopen`, so they are missing from its ELF dependencies.
libraries.yaml explains the fields.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from envkiln.base.facts import read_facts
from envkiln.base.globs import is_among

# auditwheel adds a hash to the name of a library that it copies into a wheel.
_SONAME = re.compile(r"(lib\w+)(-[0-9a-f]{8})?\.so\.(\d+)[.\d]*")


@dataclass(frozen=True)
class GpuLibrary:
    files: tuple[str, ...]
    conda: str
    wheel: str
    cuda: dict[int, tuple[int, ...]] | None = None
    optional: bool = False
    probed: bool = False
    apart: bool = False
    beside: tuple[str, ...] = ()
    title: str = ""

    def project(self, cuda: int) -> str:
        return self.wheel.format(cu=f"-cu{cuda}", old_cu=f"-cu{cuda}" if cuda < 13 else "")


class Soname(NamedTuple):
    text: str
    stem: str
    major: int
    library: GpuLibrary
    is_renamed: bool

    @property
    def cuda_majors(self) -> tuple[int, ...]:
        """Return the major CUDA versions that have a library of this name, or () if the name doesn't reveal them."""
        return (self.major,) if self.library.cuda is None else self.library.cuda.get(self.major, ())

    def fits(self, cuda: int) -> bool:
        return not self.cuda_majors or cuda in self.cuda_majors


class GpuBinary(NamedTuple):
    """The references that one binary file makes to NVIDIA's libraries."""

    name: str
    linked: tuple[str, ...] = ()
    named: tuple[str, ...] = ()
    """The sonames that appear among the binary's strings."""
    has_kernels: bool = False
    has_runpath: bool = False
    """Whether the binary has a RUNPATH, which makes the loader ignore the RPATH that points to conda's libraries."""

    @classmethod
    def opening(cls, names: Iterable[str]) -> "GpuBinary":
        """Return a made-up binary that loads these libraries with `dlopen`.

        It represents a package that computes the libraries' names at run time, so that no real binary contains them.
        """
        return cls("", named=tuple(map(str, names)), has_kernels=True)


class Wanted(NamedTuple):
    """One NVIDIA library that a binary needs. Any one of `names` satisfies the need."""

    names: tuple[Soname, ...]
    is_linked: bool
    is_essential: bool
    """Whether the binary needs this library for its main work on a GPU."""

    @property
    def library(self) -> GpuLibrary:
        return self.names[0].library

    def name_for(self, cuda: int) -> Soname | None:
        return max((name for name in self.names if name.fits(cuda)), key=lambda name: name.major, default=None)


@cache
def gpu_libraries() -> list[GpuLibrary]:
    table = read_facts(Path(__file__).with_suffix(".yaml"), dict[str, GpuLibrary])
    return [replace(library, title=title) for title, library in table.items()]


@cache
def soname_of(name: str) -> Soname | None:
    """Parse the versioned file name of a known NVIDIA library. Return None for any other name."""
    if not (found := _SONAME.fullmatch(name)):
        return None
    library = next((one for one in gpu_libraries() if is_among(found[1], one.files)), None)
    return Soname(name, found[1], int(found[3]), library, bool(found[2])) if library else None


def wanted_by(binary: GpuBinary, own_files: Collection[str] = ()) -> Iterator[Wanted]:
    """Yield the NVIDIA libraries that a binary needs, apart from those that its package ships in `own_files`."""
    own = {(name.stem, name.major) for name in _known(own_files)}
    linked, named = (
        [name for name in _known(names) if (name.stem, name.major) not in own]
        for names in (binary.linked, binary.named)
    )
    if itself := soname_of(binary.name):
        # NVIDIA's own libraries mention many optional ones, so ignore those. The exception is a wheel that bundles only
        # part of a library, such as cuDNN's front end, which loads the other parts.
        parts = [name for name in named if name.library is itself.library and itself.is_renamed]
        yield from (Wanted(names, is_linked=False, is_essential=True) for names in _by_library(parts))
        return
    # A binary that links to an optional library, such as a TensorRT back end, is an optional part of its package.
    is_essential = not any(name.library.optional for name in linked)
    yield from (Wanted(names, is_linked=True, is_essential=is_essential) for names in _by_library(linked))
    if not (binary.has_kernels or linked):
        return
    opened = (name for name in named if not name.library.probed)
    for names in _by_library(name for name in opened if all(name.library is not one.library for one in linked)):
        # A binary that links to some libraries and loads others at run time can work without those others.
        needs_it = not (names[0].library.optional or any(not name.library.probed for name in linked))
        yield Wanted(names, is_linked=False, is_essential=needs_it)


def cuda_majors_of(wanted: Iterable[Wanted]) -> set[int] | None:
    """Return the major CUDA versions that have every library that a binary needs, or None if the names don't say."""
    telling = [one for one in wanted if (one.is_linked or one.is_essential) and all(n.cuda_majors for n in one.names)]
    each = [{major for name in one.names for major in name.cuda_majors} for one in telling]
    return set.intersection(*each) if each else None


def _known(names: Iterable[str]) -> list[Soname]:
    return [soname for name in sorted(names) if (soname := soname_of(name))]


def _by_library(names: Iterable[Soname]) -> list[tuple[Soname, ...]]:
    groups: dict[str, list[Soname]] = {}
    for name in names:
        groups.setdefault(name.library.title, []).append(name)
    return [tuple(group) for group in groups.values()]
