"""Builds and publishes Compute Engine images, using its REST API."""
