"""Runs commands inside a root file system, with no daemon and no privileges.

`interface.py` defines what callers use. `choice.py` picks one of two implementations: `bubblewrap.py`, which needs user
namespaces, or `translating.py`, which doesn't.
"""
