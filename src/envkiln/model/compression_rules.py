"""An edition's rules for which compression a cell gets by default, and for how layers are compressed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CompressionRules:
    """The `compression` table of an edition. files/editions/3/compression.yaml explains the fields."""

    zstd_since: dict[str, str]
    zstd_block_bytes: int
    smallest_kept_stream: int
