"""Writes the snippets of `envkiln use`: job files that run a published cell, by digest, on a cluster or a laptop."""
