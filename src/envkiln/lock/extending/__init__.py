"""Locks a cell that extends another, whose pins hold unless the additions need them to move."""
