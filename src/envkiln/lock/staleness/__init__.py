"""What a lock was solved from, and whether that has changed."""
