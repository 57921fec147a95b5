"""Cells → locks: every input of an image, by its hash."""
