"""A machine of cloud.yaml, and what it is made of on any cloud."""
