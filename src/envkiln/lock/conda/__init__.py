"""conda's channels, its solver, and the Python distributions in its packages."""
