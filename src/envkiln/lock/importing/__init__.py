"""`envkiln import`: from a user's own file to a locked environment in the matrix."""
