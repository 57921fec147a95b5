"""Makes layers on the nodes of a cluster."""
