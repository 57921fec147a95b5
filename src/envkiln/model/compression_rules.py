"""The part of an edition that says when layers are compressed with zstd, and how."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CompressionRules:
    """The compression.yaml that first sets a field explains it."""

    zstd_since: dict[str, str]
    zstd_block_bytes: int
