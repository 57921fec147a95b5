"""The machines of cloud.yaml, and the parts of their images that are the same on every cloud."""
