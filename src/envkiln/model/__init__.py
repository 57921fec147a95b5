"""Plain values: locks, editions, release manifests, paths in an image, and facts."""
