"""All that is known of toolkits, GPUs, drivers, wheels and nvcc. Other packages ask it."""
