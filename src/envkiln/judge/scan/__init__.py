"""`envkiln scan`: finds the known vulnerabilities of a lock or an image, and checks them against the policy."""
