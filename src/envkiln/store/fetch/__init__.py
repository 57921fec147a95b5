"""Downloads the files that a lock pins, verifies them and puts them in the cache."""
