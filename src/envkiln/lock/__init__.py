"""Turns cells into locks. A lock pins every input of an image by its hash."""
