"""Which known vulnerabilities a lock or an image has, and whether that breaks the policy."""
