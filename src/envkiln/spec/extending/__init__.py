"""What `extends` names, and what a cell takes from it."""
