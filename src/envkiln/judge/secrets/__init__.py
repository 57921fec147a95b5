"""Finds credentials in files and variables. It knows nothing of images; the audit and the gate call it."""
