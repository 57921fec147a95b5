"""The inputs of the snippet kinds, and the code that they share."""
