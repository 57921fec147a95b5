"""The part of an edition that says which compression a cell gets by default, and how layers are compressed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CompressionRules:
    """The compression.yaml that first sets a field explains it."""

    zstd_since: dict[str, str]
    zstd_block_bytes: int
    smallest_kept_stream: int
