"""Knowledge of CUDA toolkits, GPUs, drivers, wheels and nvcc, for use by the other packages."""
