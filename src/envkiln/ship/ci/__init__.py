"""Supports the user's CI: the pipeline, comments, pull requests, workflow files and the runner's image."""
