# The undeclared build requirements of extensions that are compiled against PyTorch.
# tools:    PyPI packages that are added to the extension's own build requirements
# headers:  conda packages that are added if PyTorch comes from conda. NVIDIA's wheels already include their headers
# env:      each is set if setup.py reads a variable whose name ends like this. Without them, many builds would
#           download a wheel or look for a GPU
# cuda_env: the same, for CUDA cells
tools: [ninja, packaging, psutil, setuptools, wheel]
headers: [cuda-libraries-dev, cuda-profiler-api]
env: {FORCE_BUILD: "TRUE"}
cuda_env: {FORCE_CUDA: "1", NVCC_THREADS: "1"}
projects:
  deepspeed:
    cuda_env: {DS_ACCELERATOR: cuda, DS_BUILD_FUSED_ADAM: "1", DS_BUILD_FUSED_LAMB: "1"}
    against: [psutil, py-cpuinfo]
