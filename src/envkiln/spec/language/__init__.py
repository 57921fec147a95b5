"""The keys and values that a matrix may contain, and the YAML reader that keeps each value's position."""
