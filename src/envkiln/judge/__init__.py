"""Tests, audits, scans and compares images. Nothing in this package changes an image."""
