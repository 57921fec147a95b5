"""Lists the packages of a lock or an image, under the names that advisories use for them."""
