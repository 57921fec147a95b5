"""Makes conda and pip agree on one Python environment, and says what that took. `search.py` is the loop."""
