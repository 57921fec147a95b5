"""Builds and publishes AMIs, using boto3."""
