"""Locks a cell that extends a parent cell. The parent's pins are kept unless the added packages conflict with them."""
