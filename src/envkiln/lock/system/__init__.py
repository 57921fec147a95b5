"""What lies under conda and pip: Debian's packages, or a base image."""
