"""Thin wrappers around the parts of Linux that the sandbox's supervisors use. They import little, to start fast."""
