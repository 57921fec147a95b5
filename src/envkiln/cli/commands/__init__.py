"""One command to a file, as `command`. Heavy imports stay inside the functions, so `--help` is fast."""
