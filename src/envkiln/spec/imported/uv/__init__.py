"""Helpers for reading uv's tables and lock."""
