"""The nodes that images must run on, and whether they will."""
