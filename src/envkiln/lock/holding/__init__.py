"""Holds packages back to versions that have met. These are preferences, which give way to any requirement."""
