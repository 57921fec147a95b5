"""What is known of other people's channels and packages. known.yaml explains each field."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class ForeignFacts:
    replaced_channels: dict[str, tuple[str, ...]]
    base_packages: tuple[str, ...]
    base_projects: tuple[str, ...]
    windows_packages: tuple[str, ...]
    signs_of_a_freeze: tuple[str, ...]
    selectors: tuple[str, ...]
    toolkit_parts: tuple[str, ...]
    conda_names: dict[str, str]
    pypi_names: dict[str, str]
    tied_to_torch: tuple[str, ...]
    for_gpus: tuple[str, ...]
    pythons: dict[str, dict[str, tuple[int, int]]]
    tensorflow_cuda: dict[str, str]
    backports: dict[str, int]


@cache
def known() -> ForeignFacts:
    return read_facts(Path(__file__).with_name("known.yaml"), ForeignFacts)
