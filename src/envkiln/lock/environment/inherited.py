"""What a cell has to keep of the one that it extends."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from envkiln.lock.conda.provided import Provided
from envkiln.lock.environment.conda_request import CondaRequest

PARENT = "what the cell extends"
"""What provides the distributions that come built."""


@dataclass(frozen=True)
class ParentConstraints:
    conda: tuple[CondaRequest, ...] = ()
    conda_names: frozenset[str] = frozenset()
    """No wheel may take their place."""
    pip: tuple[str, ...] = ()
    """Projects that stay installed, whether or not anything asks for them."""
    pip_limits: tuple[str, ...] = ()
    built: Mapping[str, Provided] = field(default_factory=dict)
    """Distributions that no index has."""
    waived_limits: frozenset[str] = frozenset()
    """The limits from the table of needs that the parent doesn't keep to."""
    met: frozenset[str] = frozenset()
    """The lines under `pip_dependencies_of` that the held pins already answer."""
