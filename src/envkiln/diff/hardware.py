"""The GPUs, drivers and node types that a change gains and loses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from envkiln.diff.snapshot import Edition
from envkiln.fleet.built import libraries_of
from envkiln.fleet.catalog import Catalog, Gpu
from envkiln.fleet.kernels import Support
from envkiln.fleet.nodes import Node
from envkiln.fleet.verdict import Demands, Judgement, judge, library_support
from envkiln.project import Project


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
    """The lowest that will do. None for a CPU cell, and for an unknown toolkit."""
    gpus: tuple[GpuChange, ...] = ()
    nodes: tuple[NodeChange, ...] = ()
    is_from_binaries: bool = False
    """Else it is from the toolkits' ranges, of which packages may cover less."""

    def as_json(self) -> dict[str, Any]:
        gpus = [
            {"gpu": gpu.name, "sm": gpu.sm, "old": old.name.lower(), "new": new.name.lower()}
            for gpu, old, new in self.gpus
        ]
        return {
            "driver": {"old": self.old_driver, "new": self.new_driver},
            "gpus_gained": [each for each, change in zip(gpus, self.gpus, strict=True) if change.new > change.old],
            "gpus_lost": [each for each, change in zip(gpus, self.gpus, strict=True) if change.new < change.old],
            "gpus_from": "binaries" if self.is_from_binaries else "toolkit",
            "nodes": [
                {"node": node.name, "old": old.verdict, "new": new.verdict, "reason": new.reason}
                for node, old, new in self.nodes
            ],
        }


def hardware_between(
    old: Edition | None, new: Edition | None, nodes: tuple[Node, ...], catalog: Catalog, project: Project
) -> Hardware:
    drivers = _driver(old, catalog), _driver(new, catalog)
    if not (old and new and (old.cuda or new.cuda)):
        return Hardware(*drivers)
    # One side's binaries set against the other's toolkit would show changes where there are none.
    is_from_binaries = all(each.image or not each.cuda for each in (old, new))
    before, after = (
        demands_of(each, project, may_read=True) if is_from_binaries else Demands(each.platform, each.cuda)
        for each in (old, new)
    )
    gpus = []
    for gpu in (each for each in catalog.gpus if not each.platform or each.platform.name == new.platform):
        was, now = _support(before, gpu, catalog), _support(after, gpu, catalog)
        if was is not None and now is not None and was != now:
            gpus.append(GpuChange(gpu, was, now))
    verdicts = (NodeChange(node, judge(before, node, catalog), judge(after, node, catalog)) for node in nodes)
    changed = (each for each in verdicts if each.old.quality != each.new.quality)
    return Hardware(*drivers, tuple(gpus), tuple(changed), is_from_binaries)


def demands_of(edition: Edition, project: Project, *, may_read: bool = False) -> Demands:
    libraries = libraries_of(edition.image, project, may_read=may_read) if edition.cuda and edition.image else None
    return Demands(edition.platform, edition.cuda, libraries=libraries)


def _driver(edition: Edition | None, catalog: Catalog) -> str | None:
    toolkit = catalog.toolkit(edition.cuda) if edition and edition.cuda else None
    return toolkit.lowest_driver if toolkit else None


def _support(demands: Demands, gpu: Gpu, catalog: Catalog) -> Support | None:
    """None if it can't be told."""
    if not demands.cuda:
        return Support.NONE
    if not (toolkit := catalog.toolkit(demands.cuda)):
        return None
    if gpu.sm < toolkit.lowest_sm:
        return Support.NONE
    if demands.libraries is not None:
        return library_support(demands.libraries, gpu.sm)
    return Support.NATIVE if toolkit.target_for(gpu.sm) else Support.PTX
