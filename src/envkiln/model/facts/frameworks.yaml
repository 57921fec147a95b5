# conda:    the package that carries the framework's version
# variant:  the conda package whose build string tells CPU from CUDA
# pypi_*:   the requirement for CPU cells, and for CUDA cells; {major} is the CUDA's
# packages: on either index, those that go into the frameworks' layers
pytorch:
  conda: pytorch
  variant: pytorch
  distribution: torch
  pypi_cpu: torch
  pypi_cuda: torch
  packages: [pytorch, libtorch, torch]
tensorflow:
  conda: tensorflow
  variant: tensorflow
  distribution: tensorflow
  pypi_cpu: tensorflow
  pypi_cuda: "tensorflow[and-cuda]"
  packages: [tensorflow, tensorflow-base, libtensorflow*]
jax:
  conda: jax
  variant: jaxlib
  distribution: jax
  pypi_cpu: jax
  pypi_cuda: "jax[cuda{major}]"
  packages: [jaxlib, jax-cuda*]
