"""Records the inputs that a lock was solved from, and detects whether they have changed."""
