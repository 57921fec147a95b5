"""The part of an edition that says how other tools' files are read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImportRules:
    """imports.yaml explains each field."""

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
    pypi_cuda_since: dict[str, dict[str, str]]
    usual_pythons: tuple[str, ...]
    usual_cudas: tuple[str, ...]
    cuda_namers: tuple[str, ...]
