"""Delivers built images to where they run: registries, files, clusters and machine images."""
