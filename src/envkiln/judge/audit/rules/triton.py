"""Whether Triton needs a newer driver than the rest of the image. The fleet decides what follows from that."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from envkiln.base.versions import is_at_least
from envkiln.cuda.triton import LOWEST_DRIVER, TRITON_FINDING
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding
from envkiln.spec.needs import is_within

IDS = (TRITON_FINDING,)

_AFFECTED = Requirement("triton>=2.2")
"""Users report that the kernels of earlier releases load on driver 470."""


def findings(view: View) -> Iterator[Finding]:
    if not view.cuda or is_at_least(view.cuda, "12") or view.env.get("TRITON_PTXAS_PATH"):
        return
    for triton in view.distributions:
        if triton.name not in ("triton", "pytorch-triton") or not is_within(triton.version, _AFFECTED):
            continue
        # PyTorch's own wheels for CUDA 11 bring that release's ptxas, and point Triton at it.
        if view.tree.file(f"{triton.folder}/torch/bin/ptxas"):
            continue
        # conda's Triton has a link to the toolkit's instead.
        own = (path for path in triton.files if path.endswith("/bin/ptxas") and view.tree.resolve(path) == path)
        if path := next(own, None):
            problem = f"it is CUDA 12's, so Triton's kernels need driver {LOWEST_DRIVER} or later"
            yield Finding(TRITON_FINDING, "note", path, problem, "none, unless a node's driver is older")
