"""Judges one image on one node type."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from envkiln.cuda.catalog import Catalog, Toolkit
from envkiln.cuda.driver import Accelerator
from envkiln.cuda.fit import Fit, Library, fit
from envkiln.cuda.kernels import Support, support
from envkiln.cuda.triton import triton_failure
from envkiln.spec.fleet import Node

NO_GPU_CODE = "the image has no GPU code"
_NAMES_SHOWN = 3


class Verdict(StrEnum):
    """The possible results of judging an image on a node type, from best to worst."""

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
    """False if the image's binaries are unknown, but its CUDA toolkit is too old to have machine code for the GPU."""

    @property
    def quality(self) -> int:
        """Return a number for comparing how well images run on a node type. Lower is better."""
        return (self.verdict if self.may_be_native else Verdict.PTX).rank


@dataclass(frozen=True)
class Demands:
    """The facts about an image that decide whether a node can run it."""

    platform: str
    cuda: str | None
    env: Mapping[str, str] = field(default_factory=dict)
    is_zstd: bool = False
    libraries: Sequence[Library] | None = None
    """The libraries that contain GPU code. None until the image's binaries have been read."""
    lost_gpu_code: Sequence[str] = ()
    glibc: tuple[int, ...] = ()
    network_parts: Sequence[str] = ()
    has_cuda_12_triton: bool = False
    """True if the image's Triton needs a newer driver than the image's CUDA does."""
    uses: Sequence[str] = ()
    unopened: Sequence[str] = ()


def judge(demands: Demands, node: Node, catalog: Catalog) -> Judgement:
    judgement = _by_rules(demands, node, catalog)
    remarks = [node.glibc_warning(demands.glibc)]
    if node.runtime.lazy_index and demands.is_zstd:
        remarks.append("it won't start lazily, since SOCI needs gzip layers for that")
    remarks.append(str(node.transport(demands.network_parts, demands.env) or ""))
    if judgement.verdict is Verdict.WONT_RUN:
        return judgement
    if refusal := node.mellanox_refusal(demands.env):
        return _refused(refusal)
    if demands.has_cuda_12_triton and node.accelerator and (failure := triton_failure(node.accelerator.driver)):
        if "compile" in (*demands.uses, *node.uses):
            return _refused(failure)
        remarks.append(failure)
    return judgement._replace(reason="; ".join(filter(None, [judgement.reason, *remarks])))


def _by_rules(demands: Demands, node: Node, catalog: Catalog) -> Judgement:
    if demands.platform != node.platform.name:
        return _refused(f"the image is for {demands.platform}, and the node is {node.platform}")
    if demands.is_zstd and not node.runtime.reads_zstd:
        return _refused(f"{node.runtime} can't read zstd layers")
    if not demands.cuda:
        return Judgement(Verdict.RUNS, "on the CPU only" if node.accelerator else "needs no GPU")
    if not (found := node.accelerator):
        return _refused("the node has no GPU")
    if lost := demands.lost_gpu_code:
        return _refused(f"{lost[0].rpartition('/')[2]} can't be loaded; `envkiln audit` says why")
    if demands.unopened:
        return _refused(f"its GPU code opens {demands.unopened[0]} and won't find it; `envkiln audit` has details")
    checks = node.runtime.checks_requirements
    fitted = fit(demands.cuda, demands.env, demands.libraries or (), found, catalog, checks_requirements=checks)
    if reason := _why_not(fitted, node.runtime.name, found.sm):
        return _refused(reason)
    if fitted.possible_refusal:
        return Judgement(Verdict.UNKNOWN, f"{node.runtime.doubt}: {fitted.possible_refusal}")
    if not fitted.toolkit:
        return Judgement(Verdict.UNKNOWN, f"CUDA {demands.cuda} is not among the `toolkits` that envkiln knows")
    if demands.libraries is None:
        return _by_toolkit(fitted.toolkit, found)
    return _by_binaries(fitted, demands.libraries, found.sm)


def _why_not(fitted: Fit, runtime: str, sm: int) -> str | None:
    if fitted.obstacles:
        return "; ".join(fitted.obstacles.values())
    if fitted.refusal:
        return f"{runtime} won't start it: {fitted.refusal}"
    if fitted.without_code:
        return f"no machine code or PTX for sm {sm} in {_names(fitted.without_code)}"
    if fitted.through_ptx and (needed := fitted.driver_for_ptx):
        return f"only PTX for sm {sm} in {_names(fitted.through_ptx)}, and compiling that needs driver {needed}"
    return None


def library_support(libraries: Sequence[Library], sm: int) -> Support:
    """Return whether a GPU of compute capability `sm` runs the libraries natively, through PTX or not at all.

    The worst of the essential libraries decides.
    """
    found = (support(sm, library.sm, library.ptx) for library in libraries if library.is_essential)
    return min(found, default=Support.NATIVE)


def _refused(reason: str) -> Judgement:
    return Judgement(Verdict.WONT_RUN, reason)


def _by_toolkit(toolkit: Toolkit, found: Accelerator) -> Judgement:
    if toolkit.target_for(found.sm):
        reason = f"until built: CUDA {toolkit.version} fits the GPU and the driver, but a package may not"
        return Judgement(Verdict.UNKNOWN, reason)
    reason = f"until built: at best through PTX, as CUDA {toolkit.version} has no machine code for sm {found.sm}"
    return Judgement(Verdict.UNKNOWN, reason, may_be_native=False)


def _by_binaries(fitted: Fit, libraries: Sequence[Library], sm: int) -> Judgement:
    if compiled := fitted.through_ptx:
        verdict, remarks = Verdict.PTX, [f"it starts slowly: no machine code for sm {sm} in {_names(compiled)}"]
    else:
        verdict, remarks = Verdict.RUNS, [f"machine code for sm {sm}" if libraries else NO_GPU_CODE]
    if fitted.optional_without_code:
        remarks.append(f"whatever needs {_names(fitted.optional_without_code)} will fail")
    if fitted.driver_for_ptx:
        remarks.append(f"kernels compiled at run time may need driver {fitted.driver_for_ptx}")
    return Judgement(verdict, "; ".join(remarks))


def _names(libraries: Iterable[Library]) -> str:
    names = list(dict.fromkeys(library.name for library in libraries))
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
