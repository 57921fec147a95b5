"""Poetry's tables and its lock."""
