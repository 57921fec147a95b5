"""Lists, searches, rolls back and retires the past releases in a registry."""
