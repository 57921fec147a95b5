"""`envkiln diff`: what changed between two states of a project, as a cluster's admin would ask it."""
