"""The facts that the audit collects about an image before any rule judges it."""
