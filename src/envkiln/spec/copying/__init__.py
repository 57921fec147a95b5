"""The one rule for what is taken from a folder that the user names, in `files`, `sources` or `pip`."""
