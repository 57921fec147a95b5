"""Turns built images into files for clusters that have no registry."""
