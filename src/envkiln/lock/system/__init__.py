"""Pins the operating system underneath conda and pip: Debian's or Ubuntu's packages, or a base image."""
