"""Writes a lock in the formats of other installers, so that a laptop gets the versions of an image."""
