"""What locking and building both need to know about code that is compiled."""
