"""`envkiln check`: whether each cell will run on each node type of the fleet."""
