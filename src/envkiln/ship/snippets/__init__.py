"""The text that runs a published cell, by digest, on a cluster."""
