"""uv's tables and its lock."""
