# conda:        the conda package whose version is the framework's version
# variant:      the conda package whose build string says whether it is a CPU or a CUDA build
# pypi_*:       the PyPI requirement for CPU cells, and for CUDA cells; {major} is CUDA's major version
# packages:     the conda or PyPI packages that go into the framework layers
# libraries:    the libraries that an extension links to when it is compiled against the framework
# on_its_index: the projects that are published on the framework's own package index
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
