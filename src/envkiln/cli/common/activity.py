"""Describes running work in one line, such as "12 of 31 layers, 1.20 of 3.40 GB, about 40 s left"."""

import time
from dataclasses import dataclass, field

from envkiln.base.formatting import size_text

# An estimate from less than this would jump around.
_LEAST_SHARE, _LEAST_SECONDS = 0.05, 3


@dataclass(eq=False)
class Activity:
    label: str
    total_bytes: int | None = None
    layers: int | None = None
    may_take_longer: bool = False
    """Whether it includes work whose time the bytes don't predict."""
    done_bytes: int = 0
    advances: int = 0
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def share_done(self) -> float | None:
        return min(self.done_bytes / self.total_bytes, 1) if self.total_bytes else None

    def __str__(self) -> str:
        layers = f"{self.advances} of {self.layers} layers" if self.layers else ""
        sizes = f"{size_text(self.done_bytes)} of {size_text(self.total_bytes)}" if self.total_bytes else ""
        return f"{self.label}: {', '.join(filter(None, [layers, sizes, self._timing()]))}"

    def _timing(self) -> str:
        share, seconds = self.share_done or 0, self.seconds
        left = seconds * (1 - share) / share if share >= _LEAST_SHARE and seconds >= _LEAST_SECONDS else 0
        if left < 1:
            return f"{_duration(seconds)} so far"
        return f"{'at least' if self.may_take_longer else 'about'} {_duration(left)} left"


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
