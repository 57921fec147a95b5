"""Turns a cell and its lock into recipes: immutable values that describe the inputs of each layer."""
