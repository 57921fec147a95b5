"""What the user's own CI runs: the pipeline, the comments and pull requests, the workflows and the runner's image."""
