"""Runs commands inside a root file system, with no daemon and no privileges.

`interface.py` has what callers see, and `choice.py` picks one of two kinds: `bubblewrap.py`, which needs user
namespaces, or `translating.py`, which doesn't.
"""
