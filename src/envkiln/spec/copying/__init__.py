"""Decides which files are copied from a local folder. The same rule applies to `files`, `sources` and `pip`."""
