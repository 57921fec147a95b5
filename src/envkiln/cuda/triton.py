"""Triton's wheels assemble kernels with a ptxas of their own, which is CUDA 12's whatever CUDA the image has."""

from envkiln.base.versions import branch

TRITON_FINDING = "triton-driver"
LOWEST_DRIVER = 525


def triton_failure(driver: str) -> str | None:
    if branch(driver) >= LOWEST_DRIVER:
        return None
    return f"Triton and `torch.compile` fail, as their CUDA 12 kernels need driver {LOWEST_DRIVER}, not {driver}"
