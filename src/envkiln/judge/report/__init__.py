"""One HTML page about a project's images."""
