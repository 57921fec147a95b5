"""The packages of a lock or an image, under the names that advisories have for them."""
