"""Notes when Triton needs a newer driver than the rest of the image. The fleet check decides whether that matters."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from envkiln.base.versions import is_at_least
from envkiln.cuda.triton import LOWEST_DRIVER, TRITON_FINDING
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding
from envkiln.spec.needs import is_within

IDS = (TRITON_FINDING,)

_AFFECTED = Requirement("triton>=2.2")
"""The Triton versions that need a CUDA 12 driver.

Users report that the kernels of earlier versions load on driver 470.
"""


def findings(view: View) -> Iterator[Finding]:
    if not view.cuda or is_at_least(view.cuda, "12") or view.env.get("TRITON_PTXAS_PATH"):
        return
    for triton in view.distributions:
        if triton.name not in ("triton", "pytorch-triton") or not is_within(triton.version, _AFFECTED):
            continue
        # PyTorch's own wheels for CUDA 11 bring CUDA 11's ptxas, and make Triton use it.
        if view.tree.file(f"{triton.folder}/torch/bin/ptxas"):
            continue
        # conda's Triton has only a link to the toolkit's ptxas, so ignore links.
        own = (path for path in triton.files if path.endswith("/bin/ptxas") and view.tree.resolve(path) == path)
        if path := next(own, None):
            problem = f"this ptxas is from CUDA 12, so Triton's kernels need driver {LOWEST_DRIVER} or later"
            yield Finding(TRITON_FINDING, "note", path, problem, "none, unless a node's driver is older")
