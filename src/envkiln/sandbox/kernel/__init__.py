"""Thin wrappers around the Linux interfaces that the sandbox's supervisors use. They import little, to start fast."""
