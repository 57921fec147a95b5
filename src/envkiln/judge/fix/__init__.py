"""`lock --fix`: the least change to a lock that clears what `scan` finds."""
