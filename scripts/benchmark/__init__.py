"""Measures envkiln beside BuildKit and buildah. docs/reference/benchmarks.md has the method."""
