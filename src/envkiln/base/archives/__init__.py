"""Reads packages, tarballs and folders into trees (dictionaries of files by path), and writes trees out again."""
