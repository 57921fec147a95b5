"""pixi's tables and its lock."""
