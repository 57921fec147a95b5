"""The common form of all imported files: conda and pip lines, each with its position."""
