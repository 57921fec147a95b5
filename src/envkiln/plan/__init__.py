"""Turns a cell and its lock into recipes: values that say what each layer holds."""
