"""Whether a GPU can run what a CUDA library holds."""

from collections.abc import Iterable
from enum import IntEnum

Target = int | str
"""An sm number, such as 90; or one with nvcc's suffix: "90a" for that GPU alone, "100f" for its family."""


class Support(IntEnum):
    NONE = 0
    PTX = 1
    """The driver must compile it at first use."""
    NATIVE = 2


def support(sm: int, machine_code: Iterable[Target], ptx: Iterable[Target] = ()) -> Support:
    if any(_serves(target, sm, across_majors=False) for target in machine_code):
        return Support.NATIVE
    return Support.PTX if any(_serves(target, sm, across_majors=True) for target in ptx) else Support.NONE


def _serves(target: Target, sm: int, *, across_majors: bool) -> bool:
    number = int(str(target).rstrip("af"))
    if str(target).endswith("a"):
        return number == sm
    return number <= sm and (number // 10 == sm // 10 or (across_majors and not str(target).endswith("f")))
