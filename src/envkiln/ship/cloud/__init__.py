"""Machine images: Packer runs one provisioning on AWS, Google Cloud or qemu, with built cells loaded."""
