"""The options and the output that commands share."""
