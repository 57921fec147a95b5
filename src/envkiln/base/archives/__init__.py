"""Reads packages, tarballs and folders into trees, and writes trees out again."""
