"""Holds the dependencies of an old package back to versions from the same period, which are known to work with it.

A package is "tied" if it is such a dependency, and a "hold" is the limit that keeps it back. Holds are only
preferences: any real requirement overrides them.
"""
