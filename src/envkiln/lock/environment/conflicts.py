"""The exceptions that say why an attempt to resolve a cell failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envkiln.base.errors import InputError
from envkiln.lock.environment.conda_request import CondaRequest
from envkiln.lock.pip.candidate import Candidate
from envkiln.lock.pip.explanation import PipExplanation


@dataclass(eq=False)
class CondaConflict(Exception):
    requests: Sequence[CondaRequest]


@dataclass(eq=False)
class PipConflict(Exception):
    explanation: PipExplanation


@dataclass(eq=False)
class AbiConflict(Exception):
    """The conflict between a wheel that is compiled against PyPI's build of a framework, and the cell's other build."""

    wheel: Candidate
    framework: str


SolverConflict = CondaConflict | PipConflict | AbiConflict


class LockRefusal(InputError):
    """The error for a cell that can't be locked. Its fields tell `envkiln import` which other axes are worth trying."""

    def __init__(self, error: InputError, working_axes: Mapping[str, str], *, is_about_cuda: bool = False) -> None:
        super().__init__(error.cause, hint=error.hint, origin=error.origin)
        self.is_about_cuda, self.working_axes = is_about_cuda or "cuda" in working_axes, working_axes
