"""What a wheel declares, which modules it has, and what its binaries link to."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from envkiln.base.archives.entry import BadArchive
from envkiln.base.globs import is_among
from envkiln.base.log import log
from envkiln.cuda.packages import library_cuda_major
from envkiln.image.elf import BadElf, ElfReader
from envkiln.lock.pip.candidate import Candidate, CoreMetadata, read_metadata
from envkiln.lock.pip.files import CandidateFiles
from envkiln.model.facts import frameworks

_TOP_MODULE = re.compile(r"(\w+)(?:(/__init__\.py)|\.py|\.[\w.-]*so)")
_LIBRARY = re.compile(r".*\.so(\.[\d.]+)?")


class Linkage(NamedTuple):
    """What a wheel's libraries need from outside it."""

    cuda: tuple[int, ...] = ()
    """The majors that it has code for."""
    framework: str | None = None
    libraries: tuple[str, ...] = ()


def wheel_metadata(wheel: Candidate, files: CandidateFiles) -> CoreMetadata:
    def learn() -> CoreMetadata:
        served = read_metadata(files.served_metadata(wheel))
        found: CoreMetadata = served if served.name == wheel.name else files.from_a_part(wheel, _own_metadata)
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
    """The top ones. A namespace that many wheels share is none: it has no file of its own, or one with no code."""
    checksums: dict[str, int]


def contents_of(wheel: Candidate, files: CandidateFiles) -> WheelContents:
    def read(archive: zipfile.ZipFile) -> WheelContents:
        found = ((match, info) for info in archive.infolist() if (match := _TOP_MODULE.fullmatch(info.filename)))
        modules = sorted({match[1] for match, info in found if not (match[2] and _is_namespace(archive, info))})
        return WheelContents(modules, {info.filename: info.CRC for info in archive.infolist()})

    return WheelContents(*files.noted("contents", wheel.sha256, lambda: files.from_a_part(wheel, read)))


def _is_namespace(archive: zipfile.ZipFile, init: zipfile.ZipInfo) -> bool:
    return init.file_size < 1000 and bool(
        re.search(rb"\A\s*(#.*\s*)*\Z|extend_path|declare_namespace", archive.read(init))
    )


def linkage_of(wheel: Candidate, files: CandidateFiles) -> Linkage:
    def learn() -> Linkage:
        log.debug("reading what %s links to", wheel)
        with files.whole(wheel) as archive:
            libraries = [info for info in archive.infolist() if _LIBRARY.fullmatch(info.filename)]
            needed = {name for info in libraries for name in _needed_by(archive.open(info), info.file_size)}
        needed -= {info.filename.rpartition("/")[2] for info in libraries}
        majors = sorted({major for name in needed if (major := library_cuda_major(name))})
        linked = (name for name, known in frameworks().items() if any(is_among(one, known.libraries) for one in needed))
        return Linkage(tuple(majors), next(linked, None), tuple(sorted(needed)))

    majors, framework, libraries = files.noted("links", files.pin(wheel).sha256, learn)
    return Linkage(tuple(majors), framework, tuple(libraries))


def _needed_by(library: IO[bytes], size: int) -> Iterator[str]:
    """A step back in a zip's member inflates it again from its start, so the blocks that were read are kept."""
    blocks: dict[int, bytes] = {}

    def block(number: int) -> bytes:
        if number not in blocks:
            library.seek(number << 20)
            blocks[number] = library.read(1 << 20)
        return blocks[number]

    def read(offset: int, count: int) -> bytes:
        first = offset >> 20
        return b"".join(map(block, range(first, (offset + count >> 20) + 1)))[offset - (first << 20) :][:count]

    with library, suppress(BadElf):
        yield from ElfReader(read, size).elf().needed
