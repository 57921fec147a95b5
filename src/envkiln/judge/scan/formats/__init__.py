"""Writes a scan's result in formats that other tools read."""
