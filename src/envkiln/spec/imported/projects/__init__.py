"""Code that the readers of Python projects' TOML files share."""
