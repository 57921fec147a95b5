"""Turns a Dockerfile into an environment of the matrix, without running any of its commands."""
