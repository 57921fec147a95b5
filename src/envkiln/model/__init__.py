"""Data types that the higher packages share: locks, editions, release manifests, image paths and built-in facts."""
