"""Utilities that every other package may use: errors, processes, hashing, archives and formatting."""
