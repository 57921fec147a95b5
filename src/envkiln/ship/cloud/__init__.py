"""Builds machine images with cells preloaded. Packer runs the same provisioning on AWS, Google Cloud or qemu."""
