# What `envkiln audit` knows. Paths and names are globs, in which * also matches a slash.

# Where files lie that nothing loads: package caches, debug symbols, and toolchains' copies for linking only.
dormant:
  ["*/pkgs/*", "*/.cache/*", /usr/lib/debug/*, "*.debug", "*/sysroot/*", "*/stubs/*", /proc/*, /sys/*, /dev/*]

# The container runtime mounts these from the node.
driver_libraries:
  [libcuda.so*, libnvidia-*, libnvcuvid.so*, libnvoptix.so*, libcudadebugger.so*, libGLX_nvidia.so*, libnvdla_*]

# Libraries of which a process should have one copy, by the start of their names.
singletons: {libnccl: NCCL, libcudnn: cuDNN, libcudart: the CUDA runtime, libmpi: MPI}

# Programs of the OS that platforms start, and that conda's libraries are known to break.
system_programs:
  [/bin/bash, /usr/bin/ssh, /usr/sbin/sshd, /usr/bin/git, /usr/lib/git-core/git-remote-http, /usr/bin/curl]

# Python extensions that their package tries and does without, and Tk, which comes with Python and needs a screen.
optional_binaries:
  ["*/numba/np/ufunc/*pool.*", "*/mpi4py/MPI.*.cpython-*", "*/debugpy/_vendored/*", "*/_tkinter.*", "*/bin/wish*",
   "*/cupy_backends/cuda/libs/cutensor.*"]

# Libraries whose kernels only some GPUs, or a few operations, use.
optional_kernels:
  ["*/libcusparseLt*", "*nvshmem*", "*/libcudnn_engines*", "*/libcudnn_ext*", "*/libmagma*", "*/libtorch_cuda_linalg*",
   "*/libcufile*", "*/libcupti*", "*/libpcsamplingutil*", "*/libcheckpoint*", "*/nsight*", "*/compute-sanitizer/*",
   "*/extras/*"]

# Libraries whose fat binaries say nothing of the GPUs they serve: they list only the default sm of their nvcc.
opaque_kernels: ["*/libcufft.so*", "*/libcufft-*", "*/libcudss_*layer*"]

# Libraries that a finding about kernels names before others.
main_kernels:
  ["*/libtorch_cuda*", "*/libtensorflow*", "*/_pywrap_tensorflow*", "*/xla_cuda_plugin*", "*/xla_extension*", "*/libcublas*"]
