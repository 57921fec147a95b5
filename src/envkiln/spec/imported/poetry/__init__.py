"""Helpers for reading Poetry's tables and lock."""
