# How this edition reads pip's requirements and other tools' files. Each of these rules is off in earlier editions.
imports:
  # uv's `constraint-dependencies` and pixi's `constraints` limit the solve.
  applies_constraints: true

  # If a file lists a package for both conda and pip, both version ranges apply, unless pip would replace conda's
  # package.
  keeps_conda_ranges: true

  # `--index-url`, and its equivalent in other tools, replaces the default index. PDM's and Rye's sources are read. A
  # package that a private channel lacks is not taken from PyPI instead.
  keeps_names_private: true

  # If a file states a hash, with any algorithm, the installed file must have that hash. This applies even if conda has
  # the same version.
  checks_every_hash: true

  # A cell without CUDA uses conda's CPU build of a framework if the framework's wheel would pull in NVIDIA's libraries.
  takes_cpu_builds: true

  # `pip freeze` lists these wheels only because the framework was a CUDA build, so a cell without CUDA leaves them out.
  cuda_wheels:
    [nvidia-cu*, nvidia-nccl*, nvidia-nv*, cuda-bindings, cuda-pathfinder, cuda-toolkit, triton, pytorch-triton, jax-cuda*]

  # `pytorch-cuda>=11.7` allows 11.7 or any later CUDA. Earlier editions read it as exactly 11.7.
  reads_cuda_ranges: true

  # Only its package lines decide whether a text file is a conda package list. Its comments are ignored.
  knows_conda_lists_by_lines: true

  # A requirements file is read only once, even if several other files include it.
  includes_once: true

  # A lock records which of its files came from local folders, so that it becomes stale when such a file is rebuilt
  # under another name.
  records_local_files: true

  # `.python-version` is read as pyenv and uv read it, and so are the equivalent files of other tools. Earlier editions
  # take the first text in the file that looks like a version.
  reads_version_files: true

  # uv's and pixi's `exclude-newer` limits the solve when it is a duration, and not only when it is a date.
  reads_periods: true
