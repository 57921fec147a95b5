"""Compute Engine images, through its REST API."""
