"""Reads, writes, pushes and pulls OCI images, and inspects their contents."""
