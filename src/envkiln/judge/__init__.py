"""Says what is true of images, and changes nothing."""
