"""The part of an edition that says how models and downloaded files become layers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DownloadRules:
    """The downloads.yaml that first sets a field explains it."""

    models_folder: str
    models_module: str
    large_bytes: int
    most_layers: int
