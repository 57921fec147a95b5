"""Builds layers on the nodes of a Slurm cluster."""
