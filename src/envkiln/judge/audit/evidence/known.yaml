# Files that `envkiln audit` treats specially. Paths and names are globs, in which * also matches a slash.

# Files that nothing loads: package caches, debug symbols, and toolchains' copies for linking only.
dormant:
  ["*conda*/pkgs/*", "*mamba*/pkgs/*", "*forge*/pkgs/*", "*/.cache/*", /usr/lib/debug/*, "*.debug",
   "*/sysroot/*", "*/stubs/*", /proc/*, /sys/*, /dev/*]

# Libraries of which a process should have one copy, by the start of their names.
singletons: {libnccl: NCCL, libcudnn: cuDNN, libcudart: the CUDA runtime, libmpi: MPI}

# System programs that ML platforms start, and that conda's libraries are known to break.
system_programs:
  [/bin/bash, /usr/bin/ssh, /usr/sbin/sshd, /usr/bin/git, /usr/lib/git-core/git-remote-http, /usr/bin/curl]

# Python extensions that their package can work without, and Tk, which comes with Python and needs a screen.
optional_binaries:
  ["*/numba/np/ufunc/*pool.*", "*/debugpy/_vendored/*", "*/_tkinter.*", "*/bin/wish*",
   "*/cupy_backends/cuda/libs/cutensor.*", "*/torch_c_dlpack_ext/*"]
