"""Judges one image on one node type."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from envkiln.base.versions import branch
from envkiln.cuda.catalog import Catalog, Toolkit
from envkiln.cuda.driver import Accelerator, toolkit_obstacle
from envkiln.cuda.kernels import SmTarget, Support, support
from envkiln.cuda.requirements import refusal
from envkiln.spec.fleet import Node

_NAMES_SHOWN = 3


class Verdict(StrEnum):
    """Best first."""

    RUNS = "runs"
    UNKNOWN = "unknown"
    PTX = "ptx"
    WONT_RUN = "wont-run"

    @property
    def words(self) -> str:
        return {"ptx": "runs through PTX", "wont-run": "won't run"}.get(self, self.value)

    @property
    def rank(self) -> int:
        return list(Verdict).index(self)


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str
    may_be_native: bool = True
    """False for an image whose binaries are unknown, but whose toolkit is too old to give the GPU machine code."""

    @property
    def quality(self) -> int:
        """Lower is better."""
        return (self.verdict if self.may_be_native else Verdict.PTX).rank


class Library(NamedTuple):
    path: str
    sm: Sequence[SmTarget]
    ptx: Sequence[SmTarget]
    is_essential: bool
    """False for one that serves a few operations, and that frameworks do without on other GPUs."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].partition(".so")[0].partition(".cpython")[0]


@dataclass(frozen=True)
class Demands:
    """What an image asks of a node."""

    platform: str
    cuda: str | None
    env: Mapping[str, str] = field(default_factory=dict)
    is_zstd: bool = False
    libraries: Sequence[Library] | None = None
    """None until its binaries have been read."""


def judge(demands: Demands, node: Node, catalog: Catalog) -> Judgement:
    judgement = _by_rules(demands, node, catalog)
    # Only a remark, since an image that has no index for lazy loading is pulled whole.
    if (warning := node.runtime.gzip_warning) and not demands.is_zstd and judgement.verdict is not Verdict.WONT_RUN:
        return judgement._replace(reason=f"{judgement.reason}; {warning}")
    return judgement


def _by_rules(demands: Demands, node: Node, catalog: Catalog) -> Judgement:
    if demands.platform != node.platform.name:
        return _refused(f"the image is for {demands.platform}, and the node is {node.platform}")
    if demands.is_zstd and not node.runtime.reads_zstd:
        return _refused(f"{node.runtime} can't read zstd layers")
    if not demands.cuda:
        return Judgement(Verdict.RUNS, "on the CPU only" if node.accelerator else "needs no GPU")
    if not (found := node.accelerator):
        return _refused("the node has no GPU")
    if not (toolkit := catalog.toolkit(demands.cuda)):
        return Judgement(Verdict.UNKNOWN, f"CUDA {demands.cuda} is not among the `toolkits` that envkiln knows")
    if obstacle := toolkit_obstacle(toolkit, found, catalog):
        return _refused(obstacle)
    if node.runtime.checks_requirements and (cause := refusal(demands.env, found)):
        return _refused(f"{node.runtime.name} won't start it: {cause}")
    if demands.libraries is None:
        return _by_toolkit(toolkit, found)
    return _by_binaries(demands.libraries, toolkit, found)


def library_support(libraries: Sequence[Library], sm: int) -> Support:
    """That of the worst served among the essential ones."""
    found = (support(sm, library.sm, library.ptx) for library in libraries if library.is_essential)
    return min(found, default=Support.NATIVE)


def _refused(reason: str) -> Judgement:
    return Judgement(Verdict.WONT_RUN, reason)


def _by_toolkit(toolkit: Toolkit, found: Accelerator) -> Judgement:
    if toolkit.target_for(found.sm):
        reason = f"until built: CUDA {toolkit.version} fits the GPU and the driver, but packages may cover less"
        return Judgement(Verdict.UNKNOWN, reason)
    reason = f"until built: at best through PTX, as CUDA {toolkit.version} has no machine code for sm {found.sm}"
    return Judgement(Verdict.UNKNOWN, reason, may_be_native=False)


def _by_binaries(libraries: Sequence[Library], toolkit: Toolkit, found: Accelerator) -> Judgement:
    def having(
        level: Support, matters: Callable[[Library], bool] = lambda library: library.is_essential
    ) -> list[Library]:
        return [
            library for library in libraries if matters(library) and support(found.sm, library.sm, library.ptx) is level
        ]

    if lacking := having(Support.NONE):
        return _refused(f"no machine code or PTX for sm {found.sm} in {_names(lacking)}")
    compiled, can_compile = having(Support.PTX), toolkit.ptx_runs_on(found.driver)
    if compiled and not can_compile:
        needed = branch(toolkit.paired_driver)
        return _refused(f"only PTX for sm {found.sm} in {_names(compiled)}, and compiling that needs driver {needed}")
    if compiled:
        verdict, remarks = Verdict.PTX, [f"slowly at first: no machine code for sm {found.sm} in {_names(compiled)}"]
    else:
        verdict, remarks = Verdict.RUNS, [f"machine code for sm {found.sm}" if libraries else "it holds no GPU code"]
    if unserved := having(Support.NONE, lambda library: not library.is_essential):
        remarks.append(f"whatever needs {_names(unserved)} will fail")
    if not can_compile:
        remarks.append(f"kernels compiled at run time may need driver {branch(toolkit.paired_driver)}")
    return Judgement(verdict, "; ".join(remarks))


def _names(libraries: Iterable[Library]) -> str:
    names = list(dict.fromkeys(library.name for library in libraries))
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
