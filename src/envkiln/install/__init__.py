"""A conda package or a wheel as the tree of files that installing it gives. Nothing is run."""
