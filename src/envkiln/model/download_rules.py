"""An edition's rules for how models and downloaded files become layers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DownloadRules:
    """The `downloads` table of an edition. files/editions/3/downloads.yaml explains the fields."""

    models_folder: str
    models_module: str
    large_bytes: int
    most_layers: int
