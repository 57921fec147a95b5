"""Runs commands inside a root file system, with no daemon and no privileges."""
