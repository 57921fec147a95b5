"""Makes conda and pip agree on one Python environment, and explains the choices that this required."""
