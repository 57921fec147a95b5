"""What reading a Dockerfile works on: the draft of an environment, shell commands, and the tables."""
