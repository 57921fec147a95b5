# conda:    the package that carries the framework's version
# variant:  the conda package whose build string tells CPU from CUDA
# pypi:     the requirement for CPU cells, and for each CUDA major or any (`cuda`)
# packages: on either index, those that go into the frameworks' layers
pytorch:
  conda: pytorch
  variant: pytorch
  distribution: torch
  pypi: {cpu: torch, cuda: torch}
  packages: [pytorch, libtorch, torch]
tensorflow:
  conda: tensorflow
  variant: tensorflow
  distribution: tensorflow
  pypi: {cpu: tensorflow, cuda: "tensorflow[and-cuda]"}
  packages: [tensorflow, tensorflow-base, libtensorflow*]
jax:
  conda: jax
  variant: jaxlib
  distribution: jax
  pypi: {cpu: jax, cuda: "jax[cuda{major}]"}
  packages: [jaxlib, jax-cuda*]
