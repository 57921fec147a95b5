# What code that is compiled against PyTorch needs, and leaves unsaid.
# tools:    from PyPI, beside its own build requirements
# headers:  from conda, where PyTorch does. NVIDIA's wheels have their headers with them
# env:      set if setup.py reads a variable that ends so. Unless told, many would download a wheel or look for a GPU
# cuda_env: likewise, in CUDA cells
tools: [ninja, packaging, psutil, setuptools, wheel]
headers: [cuda-libraries-dev, cuda-profiler-api]
env: {FORCE_BUILD: "TRUE"}
cuda_env: {FORCE_CUDA: "1", NVCC_THREADS: "1"}
projects:
  deepspeed:
    cuda_env: {DS_ACCELERATOR: cuda, DS_BUILD_FUSED_ADAM: "1", DS_BUILD_FUSED_LAMB: "1"}
    against: [psutil, py-cpuinfo]
