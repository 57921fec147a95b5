"""What the TOML files of Python projects share, whichever tool wrote them."""
