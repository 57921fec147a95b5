"""One `Target` for each cloud."""
