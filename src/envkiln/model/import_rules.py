"""An edition's rules for reading other tools' files, such as requirements.txt or environment.yml."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ImportRules:
    """The `imports` table of an edition.

    The imports.yaml that first sets a field explains it, and the defaults are the behaviour of editions 1 and 2.
    """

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
    applies_constraints: bool = False
    keeps_conda_ranges: bool = False
    keeps_names_private: bool = False
    checks_every_hash: bool = False
    takes_cpu_builds: bool = False
    cuda_wheels: tuple[str, ...] = ()
    reads_cuda_ranges: bool = False
    knows_conda_lists_by_lines: bool = False
    includes_once: bool = False
    records_local_files: bool = False
    reads_version_files: bool = False
    reads_periods: bool = False
