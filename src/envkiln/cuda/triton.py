"""Checks the driver for Triton, whose wheels bundle CUDA 12's ptxas regardless of the image's CUDA version."""

from envkiln.base.versions import branch

TRITON_FINDING = "triton-driver"
LOWEST_DRIVER = 525


def triton_failure(driver: str) -> str | None:
    if branch(driver) >= LOWEST_DRIVER:
        return None
    return f"Triton and `torch.compile` fail, as their CUDA 12 kernels need driver {LOWEST_DRIVER}, not {driver}"
