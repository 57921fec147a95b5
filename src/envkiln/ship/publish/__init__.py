"""Pushes built images to registries, and records what was pushed where."""
