"""The loop that resolves a cell, and the errors and hints for a cell that can't be resolved."""
