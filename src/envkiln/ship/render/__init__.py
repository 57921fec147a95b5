"""Writes cells as Dockerfiles and Apptainer definitions, for builders other than envkiln's own."""
