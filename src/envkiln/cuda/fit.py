"""Decides whether an image works with a GPU and its driver. `audit` and `check` both report this result."""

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
    """Whether the image can't work on a GPU for which this library has no code.

    It is False for a library that serves only a few of a framework's operations.
    """

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].partition(".so")[0].partition(".cpython")[0]


@dataclass(frozen=True)
class Fit:
    toolkit: Toolkit | None
    """The image's toolkit, or None if the image has no CUDA version or the catalog doesn't know it."""
    refusal: str | None
    """The reason why the container runtime will refuse to start the container, if any."""
    possible_refusal: str | None
    """The reason why the runtime may refuse the container, when it isn't known whether it reads NVIDIA_REQUIRE_*."""
    obstacles: Mapping[Obstacle, str]
    """The reasons why CUDA won't work in the container, whatever GPU code its libraries contain."""
    without_code: Sequence[Library]
    """The essential libraries that have neither machine code nor PTX for the GPU."""
    through_ptx: Sequence[Library]
    """The essential libraries that have PTX for the GPU, but no machine code."""
    optional_without_code: Sequence[Library]
    driver_for_ptx: int | None
    """The driver branch that is needed to compile the toolkit's PTX, if the node's driver is older."""


def libraries_of(kernels: Mapping[str, Kernels]) -> list[Library]:
    """Return the libraries that contain GPU functions, with the frameworks' own libraries first."""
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
    """Work out whether an image with this CUDA version, environment and libraries runs on a GPU and its driver.

    `checks_requirements` says whether the node's runtime reads NVIDIA_REQUIRE_*, and is None if that is unknown.
    """
    toolkit = catalog.toolkit(cuda) if cuda else None
    # If the image's CUDA isn't in the catalog, a very new driver may well support it, so don't report a refusal.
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
