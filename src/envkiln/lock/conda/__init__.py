"""Reads conda channels, solves conda requirements, and finds the Python distributions in conda packages."""
