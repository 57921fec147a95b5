"""The GPUs, drivers and node types that a change gains and loses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from envkiln.cuda.catalog import Catalog, Gpu
from envkiln.cuda.kernels import Support
from envkiln.judge.diff.snapshot import CellVersion
from envkiln.judge.fleet.libraries import KernelReader
from envkiln.judge.fleet.verdict import Demands, Judgement, judge, library_support
from envkiln.spec.fleet import Node


class GpuChange(NamedTuple):
    gpu: Gpu
    old: Support
    new: Support


class NodeChange(NamedTuple):
    node: Node
    old: Judgement
    new: Judgement


@dataclass(frozen=True)
class Hardware:
    old_driver: str | None
    new_driver: str | None
    """The lowest NVIDIA driver version that runs the cell. None for a CPU cell, or an unknown CUDA toolkit."""
    gpus: tuple[GpuChange, ...] = ()
    nodes: tuple[NodeChange, ...] = ()
    is_from_binaries: bool = False
    """True if GPU support was read from the images' binaries, and False if it is only what the CUDA toolkits support.
    """

    def as_json(self) -> dict[str, Any]:
        gpus = [
            {"gpu": gpu.name, "sm": gpu.sm, "old": old.name.lower(), "new": new.name.lower()}
            for gpu, old, new in self.gpus
        ]
        return {
            "driver": {"old": self.old_driver, "new": self.new_driver},
            "gpus_gained": [row for row, change in zip(gpus, self.gpus, strict=True) if change.new > change.old],
            "gpus_lost": [row for row, change in zip(gpus, self.gpus, strict=True) if change.new < change.old],
            "gpus_from": "binaries" if self.is_from_binaries else "toolkit",
            "nodes": [
                {"node": node.name, "old": old.verdict, "new": new.verdict, "reason": new.reason}
                for node, old, new in self.nodes
            ],
        }


def hardware_between(
    old: CellVersion | None, new: CellVersion | None, nodes: tuple[Node, ...], catalog: Catalog, kernels: KernelReader
) -> Hardware:
    drivers = _driver(old, catalog), _driver(new, catalog)
    if not (old and new and (old.cuda or new.cuda)):
        return Hardware(*drivers)
    # Comparing one version's binaries with the other's toolkit would show false changes, so read both or neither.
    is_from_binaries = all(side.image or not side.cuda for side in (old, new))
    before, after = (
        demands_of(side, kernels, may_read=True) if is_from_binaries else Demands(side.platform, side.cuda)
        for side in (old, new)
    )
    gpus = []
    for gpu in (gpu for gpu in catalog.gpus if not gpu.platform or gpu.platform.name == new.platform):
        was, now = _support(before, gpu, catalog), _support(after, gpu, catalog)
        if was is not None and now is not None and was != now:
            gpus.append(GpuChange(gpu, was, now))
    verdicts = (NodeChange(node, judge(before, node, catalog), judge(after, node, catalog)) for node in nodes)
    changed = (verdict for verdict in verdicts if verdict.old.quality != verdict.new.quality)
    return Hardware(*drivers, tuple(gpus), tuple(changed), is_from_binaries)


def demands_of(version: CellVersion, kernels: KernelReader, *, may_read: bool = False) -> Demands:
    audit = kernels.audit(version.image, may_read=may_read) if version.cuda and version.image else None
    return Demands(version.platform, version.cuda, libraries=audit.libraries if audit else None)


def _driver(version: CellVersion | None, catalog: Catalog) -> str | None:
    toolkit = catalog.toolkit(version.cuda) if version and version.cuda else None
    return toolkit.lowest_driver if toolkit else None


def _support(demands: Demands, gpu: Gpu, catalog: Catalog) -> Support | None:
    """Return whether the image runs on the GPU natively, through PTX or not at all.

    Return None if the image's CUDA toolkit is unknown.
    """
    if not demands.cuda:
        return Support.NONE
    if not (toolkit := catalog.toolkit(demands.cuda)):
        return None
    if gpu.sm < toolkit.lowest_sm:
        return Support.NONE
    if demands.libraries is not None:
        return library_support(demands.libraries, gpu.sm)
    return Support.NATIVE if toolkit.target_for(gpu.sm) else Support.PTX
