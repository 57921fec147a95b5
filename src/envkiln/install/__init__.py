"""Converts a conda package or a wheel into the tree of files that installing it would give. No package code is run."""
