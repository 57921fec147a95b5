"""Makes the layers that recipes describe, and stores them in the cache."""
