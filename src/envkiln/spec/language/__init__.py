"""What a matrix may say, and how its text is read with the place of each value."""
