"""Pins a cell's models and its files that have a `url`. No solver is involved."""
