"""Turns a finished draft into the keys of an environment, and those into YAML."""
