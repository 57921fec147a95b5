"""What changed between two states of a project, in the terms of whoever runs its cluster."""
