"""Reads a wheel's metadata, its top-level modules, and what its binaries link to."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from envkiln.base.archives.entry import BadArchive
from envkiln.base.archives.spool import blocks
from envkiln.base.archives.unzip import member_stream
from envkiln.base.globs import is_among
from envkiln.base.log import log
from envkiln.cuda.libraries import GpuBinary, Wanted, cuda_majors_of, wanted_by
from envkiln.cuda.packages import library_cuda_major
from envkiln.image.binary import CHUNK, read_binary
from envkiln.image.elf import BadElf
from envkiln.lock.pip.candidate import Candidate, CoreMetadata, read_metadata
from envkiln.lock.pip.files import CandidateFiles
from envkiln.model.facts import frameworks

_TOP_MODULE = re.compile(r"(\w+)(?:(/__init__\.py)|\.py|\.[\w.-]*so)")
_LIBRARY = re.compile(r".*\.so(\.[\d.]+)?")
_NVIDIAS = ("libcu", "libnv", "libnccl", "libnpp")


class Linkage(NamedTuple):
    """The external libraries that a wheel's binaries need."""

    cuda: tuple[int, ...] = ()
    """The CUDA major versions that the wheel links to."""
    framework: str | None = None
    libraries: tuple[str, ...] = ()
    gpu_binaries: tuple[GpuBinary, ...] = ()
    own_gpu_libraries: tuple[str, ...] = ()

    def gpu_parts(self) -> list[tuple[GpuBinary, list[Wanted]]]:
        return [(binary, [*wanted_by(binary, self.own_gpu_libraries)]) for binary in self.gpu_binaries]

    @property
    def oldest_cuda(self) -> int | None:
        """Return the lowest CUDA major version with the libraries that the wheel opens by name, or None.

        A cell with a later CUDA can still be given those older libraries.
        """
        parts = (wanted for binary, wanted in self.gpu_parts() if binary.has_kernels)
        return min((major for wanted in parts for major in cuda_majors_of(wanted) or ()), default=None)


def wheel_metadata(wheel: Candidate, files: CandidateFiles) -> CoreMetadata:
    def learn() -> CoreMetadata:
        served = read_metadata(files.served_metadata(wheel))
        found: CoreMetadata = served if served.name == wheel.name else files.read_partially(wheel, _own_metadata)
        return found

    return metadata_from_note(files.noted("wheel-metadata", wheel.sha256, learn))


def metadata_from_note(fields: list[object]) -> CoreMetadata:
    return CoreMetadata._make(tuple(field) if isinstance(field, list) else field for field in fields)


def _own_metadata(archive: zipfile.ZipFile) -> CoreMetadata:
    if not (found := [name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]):
        raise BadArchive("is not a valid wheel: it has no METADATA")
    return read_metadata(archive.read(found[0]))


class WheelContents(NamedTuple):
    modules: list[str]
    """The top-level modules. Namespace packages are left out, because many wheels share them."""
    checksums: dict[str, int]


def contents_of(wheel: Candidate, files: CandidateFiles) -> WheelContents:
    def read(archive: zipfile.ZipFile) -> WheelContents:
        found = ((match, info) for info in archive.infolist() if (match := _TOP_MODULE.fullmatch(info.filename)))
        modules = sorted({match[1] for match, info in found if not (match[2] and _is_namespace(archive, info))})
        return WheelContents(modules, {info.filename: info.CRC for info in archive.infolist()})

    return WheelContents(*files.noted("contents", wheel.sha256, lambda: files.read_partially(wheel, read)))


def _is_namespace(archive: zipfile.ZipFile, init: zipfile.ZipInfo) -> bool:
    return init.file_size < 1000 and bool(
        re.search(rb"\A\s*(#.*\s*)*\Z|extend_path|declare_namespace", archive.read(init))
    )


def linkage_of(wheel: Candidate, files: CandidateFiles) -> Linkage:
    def learn() -> tuple[list[str], list[GpuBinary], list[str]]:
        log.debug("reading what %s links to", wheel)
        with files.whole(wheel) as archive:
            libraries = [info for info in archive.infolist() if _LIBRARY.fullmatch(info.filename)]
            binaries = [binary for info in libraries if (binary := _read(archive, info))]
        own = {info.filename.rpartition("/")[2] for info in libraries}
        for_gpus = [one for one in binaries if one.named or any(name.startswith(_NVIDIAS) for name in one.linked)]
        needed = {name for binary in binaries for name in binary.linked} - own
        return sorted(needed), for_gpus, sorted(name for name in own if name.startswith(_NVIDIAS))

    needed, for_gpus, own = files.noted("linkage", files.pin(wheel).sha256, learn)
    majors = sorted({major for name in needed if (major := library_cuda_major(name))})
    linked = (name for name, known in frameworks().items() if any(is_among(one, known.libraries) for one in needed))
    binaries = tuple(GpuBinary(name, tuple(links), tuple(named), *rest) for name, links, named, *rest in for_gpus)
    return Linkage(tuple(majors), next(linked, None), tuple(needed), binaries, tuple(own))


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> GpuBinary | None:
    def chunks(offset: int) -> Iterator[bytes]:
        return islice(blocks(member_stream(archive, member).chunks(), CHUNK), offset // CHUNK, None)

    with suppress(BadElf):
        if member.file_size and (binary := read_binary(chunks, member.file_size, with_symbols=False)):
            return binary.as_a_gpu_binary(member.filename.rpartition("/")[2])
    return None
