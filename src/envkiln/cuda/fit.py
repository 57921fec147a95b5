"""Whether an image fits a GPU and its driver. `audit` and `check` both ask here, and only word the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from envkiln.base.versions import branch
from envkiln.cuda.catalog import Catalog, Toolkit
from envkiln.cuda.driver import Accelerator, Obstacle, obstacles
from envkiln.cuda.kernels import Kernels, SmTarget, Support, essential_kernels, support
from envkiln.cuda.requirements import refusal


class Library(NamedTuple):
    path: str
    sm: Sequence[SmTarget]
    ptx: Sequence[SmTarget]
    is_essential: bool
    """False for one that serves a few operations, and that frameworks do without on other GPUs."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].partition(".so")[0].partition(".cpython")[0]


@dataclass(frozen=True)
class Fit:
    toolkit: Toolkit | None
    """None if the image names no CUDA, or one that the catalog lacks."""
    refusal: str | None
    """Why the runtime won't start the container."""
    possible_refusal: str | None
    """Why it won't if it reads NVIDIA_REQUIRE_*, where that is not known."""
    obstacles: Mapping[Obstacle, str]
    """Why CUDA won't work in it, whatever code its libraries hold."""
    without_code: Sequence[Library]
    """Essential libraries with neither machine code nor PTX for the GPU."""
    through_ptx: Sequence[Library]
    """Essential libraries with only PTX for it."""
    optional_without_code: Sequence[Library]
    driver_for_ptx: int | None
    """The branch that can compile the toolkit's PTX, if the node's is older."""


def libraries_of(kernels: Mapping[str, Kernels]) -> list[Library]:
    """Those that have functions for a GPU to run, frameworks' first."""
    essential = essential_kernels(kernels)
    return [
        Library(path, library.code_targets, library.ptx_targets, path in essential)
        for path, library in (essential | dict(kernels)).items()
        if library.has_functions
    ]


def fit(
    cuda: str | None,
    env: Mapping[str, str],
    libraries: Sequence[Library],
    found: Accelerator,
    catalog: Catalog,
    *,
    checks_requirements: bool | None,
) -> Fit:
    """`checks_requirements` says whether the node's runtime reads NVIDIA_REQUIRE_*. It is None if that is not known."""
    toolkit = catalog.toolkit(cuda) if cuda else None
    # The newest drivers may report a CUDA that the catalog lacks, so they can't be held against an image for one.
    is_past_catalog = (
        cuda and not toolkit and all(known.ptx_runs_on(found.driver) for known in catalog.toolkits.values())
    )

    def having(level: Support, *, is_essential: bool) -> list[Library]:
        alike = (library for library in libraries if library.is_essential == is_essential)
        return [library for library in alike if support(found.sm, library.sm, library.ptx) is level]

    unmet = None if is_past_catalog else refusal(env, found)
    return Fit(
        toolkit,
        refusal=unmet if checks_requirements else None,
        possible_refusal=unmet if checks_requirements is None else None,
        obstacles=obstacles(catalog.at_least(cuda) if cuda else None, found, catalog) if cuda or libraries else {},
        without_code=having(Support.NONE, is_essential=True),
        through_ptx=having(Support.PTX, is_essential=True),
        optional_without_code=having(Support.NONE, is_essential=False),
        driver_for_ptx=branch(toolkit.paired_driver) if toolkit and not toolkit.ptx_runs_on(found.driver) else None,
    )
