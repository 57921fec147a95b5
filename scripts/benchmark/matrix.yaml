# The shipped PyTorch cells' packages, without what is compiled. Their locks start from the shipped ones.
defaults:
  features: [notebook, gcloud]
  conda: [numpy, setuptools, py-spy]
  pip_dependencies_of: determined==0.38.1
  pip: [nvidia-ml-py, tensorboard, tensorboard-plugin-profile, psutil, tqdm]

environments:
  race:
    include:
      - {cuda: none, python: 3.12, pytorch: 2.10}
      - {cuda: 11.3, python: 3.9, pytorch: 1.11}
      - {cuda: 12.4, python: 3.11, pytorch: 2.5}
      - {cuda: 13.0, python: 3.12, pytorch: 2.14, from_pypi: [pytorch]}
