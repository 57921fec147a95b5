"""A scan in the formats of other tools."""
