# These lists never affect an image. Each edition has its own list of what goes into the CUDA layers.
# Names and paths are globs, in which * also matches a slash.

# CUDA's own packages, on conda-forge or PyPI.
packages:
  [cudatoolkit, cuda-*, cudnn, libcudnn*, nccl, libcublas*, libcudss*, libcufft*, libcufile*, libcurand*,
   libcusolver*, libcusparse*, cusparselt, cutensor, libnpp*, libnvjitlink*, libnvjpeg*, libnvshmem*, nvidia-*]

# The container runtime mounts these from the node.
driver_libraries:
  [libcuda.so*, libnvidia-*, libnvcuvid.so*, libnvoptix.so*, libcudadebugger.so*, libGLX_nvidia.so*, libnvdla_*]

# The locations of NVIDIA's own tools, for images whose package manager the audit doesn't know. These tools probe for
# many libraries that they don't need.
toolkit_files: ["/usr/local/cuda*", /opt/nvidia/*, /opt/hpcx/*]

# Libraries whose kernels are used only by some GPUs, or only by a few operations.
optional_kernels:
  ["*/libcusparseLt*", "*nvshmem*", "*/libcudnn_engines*", "*/libcudnn_ext*", "*/libmagma*", "*/libtorch_cuda_linalg*",
   "*/libcufile*", "*/libcupti*", "*/libpcsamplingutil*", "*/libcheckpoint*", "*/nsight*", "*/compute-sanitizer/*",
   "*/extras/*"]

# Libraries whose fat binaries list only nvcc's default sm, and so don't show which GPUs they support.
opaque_kernels: ["*/libcufft.so*", "*/libcufft-*", "*/libcudss_*layer*"]

# Libraries that a finding about kernels lists first.
main_kernels:
  ["*/libtorch_cuda*", "*/libtensorflow*", "*/_pywrap_tensorflow*", "*/xla_cuda_plugin*", "*/xla_extension*", "*/libcublas*"]

# The CUDA version of a framework's x86-64 wheels on PyPI, from each version of the framework on.
pypi_cuda_since:
  torch: {1.4: 10.1, 1.5: 10.2, 1.13: 11.7, 2.1: 12.1, 2.5: 12.4, 2.7: 12.6, 2.8: 12.8, 2.11: 13.0, 2.15: 13.2}
  tensorflow: {2.14: 11.8, 2.15: 12.2, 2.16: 12.3, 2.18: 12.5}
