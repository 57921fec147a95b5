# How this edition reads pip's lines and other tools' files. Each column is off in the editions before it.
imports:
  # uv's `constraint-dependencies` and pixi's `constraints` limit the solve.
  applies_constraints: true

  # Where a file names a package for both conda and pip, both ranges hold unless pip would replace conda's package.
  keeps_conda_ranges: true

  # `--index-url` and its like in other tools take the default index's place, and PDM's and Rye's sources are read.
  # A package that a private channel lacks is not taken from PyPI either.
  keeps_names_private: true

  # A stated hash of any algorithm is that of the installed file, even where conda has the same version.
  checks_every_hash: true

  # A cell with no CUDA takes conda's CPU build of a framework whose wheel would bring NVIDIA's libraries.
  takes_cpu_builds: true

  # A freeze lists these because its framework was a CUDA build, so a cell with no CUDA leaves them out.
  cuda_wheels:
    [nvidia-cu*, nvidia-nccl*, nvidia-nv*, cuda-bindings, cuda-pathfinder, cuda-toolkit, triton, pytorch-triton, jax-cuda*]

  # `pytorch-cuda>=11.7` allows any later CUDA, instead of naming 11.7.
  reads_cuda_ranges: true

  # A text file is conda's list if its lines are, whatever its comments say.
  knows_conda_lists_by_lines: true

  # A requirements file is read once, however many others include it.
  includes_once: true

  # A lock notes which of its files came from this host's folders, so that it is stale once a rebuild renames one.
  records_local_files: true

  # `.python-version` is read as pyenv and uv do, and so are its like in other tools. Earlier editions take the first
  # thing in it that looks like a version.
  reads_version_files: true

  # uv's and pixi's `exclude-newer` limits the solve if it is a period, as it does if it is a date.
  reads_periods: true
