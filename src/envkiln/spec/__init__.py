"""Matrix and feature files → cells."""
