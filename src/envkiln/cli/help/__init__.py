"""What `--help` prints, and the command reference that is generated from it."""
