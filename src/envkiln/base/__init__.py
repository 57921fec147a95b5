"""What any floor may use: errors, processes, hashing, archives and formatting."""
