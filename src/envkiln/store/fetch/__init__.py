"""Locked inputs → verified files in the cache."""
