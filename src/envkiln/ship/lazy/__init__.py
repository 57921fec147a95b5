"""Writes SOCI indexes, with which a node starts a container before it has pulled the image."""
