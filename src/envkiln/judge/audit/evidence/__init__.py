"""What the audit learns of an image before any rule judges it."""
