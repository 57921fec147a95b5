"""`lock --fix`: the smallest change to a lock that clears the vulnerabilities that `scan` finds."""
