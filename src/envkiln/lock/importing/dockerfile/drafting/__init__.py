"""The data that a Dockerfile import works with: the draft environment, parsed shell commands and lookup tables."""
