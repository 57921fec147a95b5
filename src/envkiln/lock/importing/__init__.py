"""Implements `envkiln import`, which turns a user's file into a locked environment in the matrix."""
