"""From a locked cell to an image in a layout."""
