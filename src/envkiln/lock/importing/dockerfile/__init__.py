"""Turns a Dockerfile into an environment of the matrix, without running anything of it."""
