"""Reads a matrix and its feature files, and expands them into cells."""
