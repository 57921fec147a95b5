"""Pins nvcc for a package that is built from source, and a gcc version that this nvcc accepts."""

from collections.abc import Sequence
from typing import NamedTuple

from envkiln.base.log import log
from envkiln.base.versions import major
from envkiln.cuda.nvcc import BASE_CUDA, nvcc_packages
from envkiln.lock.system.base_image import BaseImage
from envkiln.lock.system.debian import single_debs
from envkiln.model.lock import Nvcc
from envkiln.spec.cell import Cell
from envkiln.spec.language.source import Toolchain
from envkiln.spec.sm import compiling_toolkit
from envkiln.store.cache import Cache


class NvccChoice(NamedTuple):
    pin: Nvcc
    apt: Sequence[str] = ()
    conda: Sequence[str] = ()


def choose_nvcc(
    cell: Cell, name: str, toolchain: Toolchain, base: BaseImage | None, previous: Nvcc | None, cache: Cache
) -> NvccChoice:
    assert cell.cuda
    if base and not toolchain.nvcc and base.entry(f"{BASE_CUDA}/bin/nvcc"):
        return NvccChoice(Nvcc(version=cell.cuda, origin="base", gcc=toolchain.gcc), _gcc_packages(toolchain.gcc))
    series, known = major(cell.cuda), nvcc_packages()
    packaged = known.debian.get(series)
    version = toolchain.nvcc or (packaged.version if packaged else cell.cuda)
    if major(version) != series:
        hint = f"choose an nvcc version of CUDA {series}, so that the compiled code works with the cell's libraries"
        raise cell.error(f"builds {name} with nvcc {version}, but has CUDA {series}", hint=hint, at=toolchain.nvcc)
    if series < known.conda.since and (not packaged or version != packaged.version):
        hint = f"give the cell a `base` that has nvcc in {BASE_CUDA}, such as one of nvidia/cuda's devel images"
        raise cell.error(
            f"needs nvcc {version} for {name}, and no package provides that version",
            hint=hint,
            at=toolchain.nvcc or name,
        )
    gcc = _accepted_gcc(cell, name, version, toolchain)
    log.debug("%s is built with nvcc %s and gcc %d", name, version, gcc)
    if not packaged:
        return NvccChoice(
            Nvcc(version=version, origin="conda", gcc=gcc), _gcc_packages(gcc), known.conda.specs(version)
        )
    kept = previous.debs if previous and previous.version == version else ()
    debs = kept or single_debs(cell, packaged.suite, packaged.packages, cache)
    return NvccChoice(Nvcc(version=version, origin="debian", gcc=gcc, debs=debs), _gcc_packages(gcc))


def _gcc_packages(gcc: int | None) -> list[str]:
    return [f"gcc-{gcc}", f"g++-{gcc}"] if gcc else []


def _accepted_gcc(cell: Cell, name: str, version: str, toolchain: Toolchain) -> int:
    newest = compiling_toolkit(cell, version).gcc
    assert newest
    offered = [newest] if cell.spec.base else cell.rules.debian[cell.spec.os].gcc
    accepted = [gcc for gcc in offered if gcc <= newest]
    if (gcc := toolchain.gcc or max(accepted or offered)) > newest:
        hint = f"write `gcc: {max(accepted)}`" if accepted else f"{cell.spec.os} has no gcc that old; use an older `os`"
        cause = f"would build {name} with gcc {gcc}, but nvcc {version} supports only gcc {newest} or older"
        raise cell.error(cause, hint=hint, at=name)
    return gcc
