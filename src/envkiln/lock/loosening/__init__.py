"""Locks an imported file whose pinned builds are no longer available, changing as few of its lines as possible."""
