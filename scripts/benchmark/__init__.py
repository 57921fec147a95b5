"""Measures envkiln beside BuildKit and buildah. docs/performance.md has the method."""
