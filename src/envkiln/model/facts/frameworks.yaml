# conda:    the package that carries the framework's version
# variant:  the conda package whose build string tells CPU from CUDA
# pypi_*:   the requirement for CPU cells, and for CUDA cells; {major} is the CUDA's
# packages: on either index, those that go into the frameworks' layers
# libraries: those that code links to when it is compiled against the framework
# on_its_index: the projects that the framework's own package index is the home of
pytorch:
  conda: pytorch
  variant: pytorch
  distribution: torch
  pypi_cpu: torch
  pypi_cuda: torch
  packages: [pytorch, libtorch, torch]
  libraries: [libtorch.so, libtorch_cpu.so, libtorch_cuda.so, libtorch_python.so, libc10.so, libc10_cuda.so]
  on_its_index: [torch, torchvision, torchaudio, torchtext, torchcodec, torchao, xformers, triton, pytorch-triton*]
tensorflow:
  conda: tensorflow
  variant: tensorflow
  distribution: tensorflow
  pypi_cpu: tensorflow
  pypi_cuda: "tensorflow[and-cuda]"
  packages: [tensorflow, tensorflow-base, libtensorflow*]
  libraries: [libtensorflow_framework.so*, libtensorflow_cc.so*]
jax:
  conda: jax
  variant: jaxlib
  distribution: jax
  pypi_cpu: jax
  pypi_cuda: "jax[cuda{major}]"
  packages: [jaxlib, jax-cuda*]
