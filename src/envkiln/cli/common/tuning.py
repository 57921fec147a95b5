"""Settings of the interpreter for the commands that make layers."""

import gc
import sys

_M_ARENA_MAX = -8


def tune_for_packing() -> None:
    """Tune Python and malloc for making layers. The API doesn't call this, since it affects the whole process."""
    import ctypes

    # A thread that comes back from a read would otherwise wait 5 ms for the GIL, once for each file.
    sys.setswitchinterval(0.0005)
    # Each file leaves a few objects and no cycles, which the collector would walk again and again.
    gc.set_threshold(100_000)
    # glibc gives each thread a heap of its own, and each heap keeps the most that it ever held. musl has one.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
