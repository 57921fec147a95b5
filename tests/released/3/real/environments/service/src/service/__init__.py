"""A made-up service."""
