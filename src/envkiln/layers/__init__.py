"""Makes the layers that recipes describe, and keeps them in the cache."""
