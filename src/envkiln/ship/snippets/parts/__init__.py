"""What the kinds of snippet are given, and what they share."""
