"""Runs built images as platforms will, to see what fails before the cluster does."""
