"""Pins the CUDA compiler of a source, and a host compiler that it accepts."""

from collections.abc import Sequence
from typing import NamedTuple

from envkiln.cache.store import Cache
from envkiln.facts import facts
from envkiln.lock.base import BaseImage
from envkiln.lock.debian import single_debs
from envkiln.lock.model import Nvcc
from envkiln.sources.cuda import BASE_CUDA, toolkit_of
from envkiln.spec.cell import Cell
from envkiln.spec.source import Toolchain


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
    major, known = cell.cuda.partition(".")[0], facts("nvcc")
    packaged = known["debian"].get(major)
    version = toolchain.nvcc or (packaged["version"] if packaged else cell.cuda)
    if version.partition(".")[0] != major:
        hint = f"name one of CUDA {major}, whose code the cell's libraries can load"
        raise cell.error(f"builds {name} with nvcc {version}", hint=hint, at=toolchain.nvcc)
    if int(major) < int(known["conda"]["since"]) and (not packaged or version != packaged["version"]):
        hint = f"give the cell a `base` that has it in {BASE_CUDA}, such as one of nvidia/cuda's devel images"
        raise cell.error(
            f"needs nvcc {version} for {name}, and no package has that", hint=hint, at=toolchain.nvcc or name
        )
    gcc = _accepted_gcc(cell, name, version, toolchain)
    if not packaged:
        specs = [f"cuda-version={version}", *known["conda"]["packages"]]
        return NvccChoice(Nvcc(version=version, origin="conda", gcc=gcc), _gcc_packages(gcc), specs)
    kept = previous.debs if previous and previous.version == version else ()
    debs = kept or single_debs(cell, packaged["suite"], packaged["packages"], cache)
    return NvccChoice(Nvcc(version=version, origin="debian", gcc=gcc, debs=debs), _gcc_packages(gcc))


def _gcc_packages(gcc: int | None) -> list[str]:
    return [f"gcc-{gcc}", f"g++-{gcc}"] if gcc else []


def _accepted_gcc(cell: Cell, name: str, version: str, toolchain: Toolchain) -> int:
    newest = toolkit_of(cell, version).gcc
    offered = [newest] if cell.spec.base else [int(each) for each in facts("debian")[cell.spec.os]["gcc"]]
    accepted = [each for each in offered if each <= newest]
    if (gcc := toolchain.gcc or max(accepted or offered)) > newest:
        hint = f"write `gcc: {max(accepted)}`" if accepted else f"{cell.spec.os} has none that old; take an older `os`"
        cause = f"would build {name} with gcc {gcc}, and nvcc {version} refuses any after {newest}"
        raise cell.error(cause, hint=hint, at=name)
    return gcc
