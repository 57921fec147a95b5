"""Finds credentials in files and variables, for the audit and the gate. This package knows nothing about images."""
