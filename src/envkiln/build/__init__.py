"""Builds a locked cell into an image in an OCI layout."""
