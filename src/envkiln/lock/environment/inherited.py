"""The constraints that a cell inherits from the cell or image that it extends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envkiln.lock.conda.provided import Provided
from envkiln.lock.environment.conda_request import CondaRequest

PARENT = "what the cell extends"
"""The name that messages give as the origin of a Python distribution which is already built in the parent's image."""


@dataclass(frozen=True)
class ParentConstraints:
    conda: tuple[CondaRequest, ...] = ()
    conda_names: frozenset[str] = frozenset()
    """The conda packages that no wheel may replace."""
    pip: tuple[str, ...] = ()
    """The pip projects that stay installed, whether or not anything requests them."""
    pip_limits: tuple[str, ...] = ()
    built: Mapping[str, Provided] = field(default_factory=dict)
    """The distributions that are inherited already built, because no index has them."""
    waived_limits: frozenset[str] = frozenset()
    """The parent's violations of envkiln's own version limits (from needs.yaml). The cell doesn't enforce these limits.
    """
    met: frozenset[str] = frozenset()
    """The lines under `pip_dependencies_of` that the inherited pins already satisfy."""
