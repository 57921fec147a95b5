# What `import` knows about the images in FROM lines. The first entry whose `name` and `tag` match is used, and an image
# with no entry is kept as the `base`. Both keys are regular expressions, and the named groups in `tag` give the axes.
#   system:       the default entry of `systems`, if the tag names none. If set, axes and `os` replace the image
#   python:       its Python version, if the tag names none. `pythons` gives it by the first image version to have it
#   cudas:        its CUDA version, by the first image version to have it
#   keeps_python: the image is kept as the base, and the cell uses its Python
#   prefixes:     where its Python is installed. Paths there are redirected to the cell's Python
#   The other keys say what the image has, and so what the cell needs in its place.
images:
  - name: python
    tag: '(?!2|.*alpine)(?P<python>3\.\d+(\.\d+)?)?.*slim.*'
    system: trixie
    python: "3.13"
    prefixes: [/usr/local]
    command: [python3]
  - name: python
    tag: '(?!2|.*alpine)(?P<python>3\.\d+(\.\d+)?)?(?!.*(alpine|windows)).*'
    system: trixie
    python: "3.13"
    prefixes: [/usr/local]
    command: [python3]
    apt:
      [build-essential, bzip2, curl, file, git, gnupg, libffi-dev, libglib2.0-dev, libjpeg-dev, libpng-dev, libpq-dev,
       libsm6, libssl-dev, libxext6, libxml2-dev, libxrender1, libxslt1-dev, openssh-client, pkg-config, unzip, wget,
       zlib1g-dev]
    note: includes many Debian packages for compiling. Only the most used ones were added under `apt`; remove those that you don't need
  - name: (ghcr.io/astral-sh|astral)/uv
    tag: '.*python(?P<python>3\.\d+)-(bookworm|trixie).*'
    system: trixie
    prefixes: [/usr/local]
    tools: [uv]
  - name: (nvcr.io/)?nvidia/cuda
    tag: '(?P<cuda>1\d\.\d+)[\d.]*-(?P<cudnn>cudnn\d*-)?(base|runtime|(?P<devel>devel))(-ubuntu.*)?'
    system: ubuntu18.04
    env: {LD_LIBRARY_PATH: "\uE000LD_LIBRARY_PATH\uE001"}
  - name: pytorch/pytorch
    tag: '(?P<pytorch>\d+\.\d+(\.\d+)?)-cuda(?P<cuda>1\d\.\d+)-cudnn\d*-(runtime|(?P<devel>devel))'
    system: ubuntu22.04
    pythons: {"1.0": "3.7", "1.7": "3.8", "1.9": "3.7", "1.13": "3.10", "2.4": "3.11", "2.10": "3.12"}
    has_conda: true
    pip: [numpy, pyyaml, requests, tqdm, psutil, setuptools, torchvision]
    env: {LD_LIBRARY_PATH: "\uE000LD_LIBRARY_PATH\uE001"}
    workdir: /workspace
    note: includes torchvision and some utilities, which were added under `pip`; add torchaudio if you use it
  - name: continuumio/miniconda3?|conda/miniconda3|(quay.io/)?condaforge/(miniforge3|mambaforge)
    system: bookworm
    has_conda: true
    apt: [git, wget, bzip2]
  - name: continuumio/anaconda3?
    system: bookworm
    has_conda: true
    apt: [git, wget, bzip2]
    conda: [jupyter, matplotlib, numpy, pandas, scikit-learn, scipy, seaborn]
    note: includes hundreds of packages. Only the most used ones were added under `conda`; add any others that you need
  - name: (ghcr.io/mamba-org|mambaorg)/micromamba
    tag: (?!.*(cuda|alpine)).*
    system: bookworm
    has_conda: true
    env: {MAMBA_USER: mambauser, MAMBA_USER_ID: "57439", MAMBA_USER_GID: "57439", MAMBA_ROOT_PREFIX: /opt/conda}
    user: mambauser
    workdir: /tmp
  - {name: ubuntu, tag: '(22\.04|24\.04|jammy|noble|latest)(-\d+)?', system: ubuntu24.04}
  - {name: debian, tag: '(12|13|bookworm|trixie|latest|stable)\b.*', system: trixie}

  - name: nvcr.io/nvidia/(pytorch|tensorflow|jax|nemo|tensorrt|tritonserver)
    keeps_python: true
    pythons: {"17.0": "3.6", "20.12": "3.8", "23.05": "3.10", "24.11": "3.12"}
    cudas:
      {"19.03": "10.1", "19.11": "10.2", "20.06": "11.0", "20.10": "11.1", "21.02": "11.2", "21.04": "11.3", "21.07": "11.4",
       "21.11": "11.5", "22.01": "11.6", "22.05": "11.7", "22.09": "11.8", "23.01": "12.0", "23.03": "12.1", "23.08": "12.2",
       "23.11": "12.3", "24.03": "12.4", "24.06": "12.5", "24.08": "12.6", "25.01": "12.8", "25.04": "12.9", "25.08": "13.0"}
    workdir: /workspace
  - name: tensorflow/tensorflow
    tag: .*gpu.*
    keeps_python: true
    pythons: &tensorflow {"1.0": "3.6", "2.6": "3.8", "2.14": "3.11"}
    cudas: {"1.13": "10.0", "2.1": "10.1", "2.4": "11.0", "2.5": "11.2", "2.12": "11.8", "2.15": "12.3"}
  - {name: tensorflow/tensorflow, keeps_python: true, pythons: *tensorflow}
  - name: (quay.io/)?jupyter/.*
    keeps_python: true
    env: {NB_USER: jovyan, NB_UID: "1000", NB_GID: "100", HOME: /home/jovyan, CONDA_DIR: /opt/conda}
    user: "1000"
    workdir: /home/jovyan
  - name: pytorch/.*|rocm/(pytorch|tensorflow).*|huggingface/.*|vllm/.*|rayproject/.*|rapidsai/.*|.*\b(python|pytorch|conda)\b.*
    keeps_python: true

# Patterns for the system named in a tag, each with the `os` that replaces it and the version of its `python3`.
systems:
  trixie|^13\b|debian13: {os: debian-13, python: "3.13"}
  bookworm|^12(-|$|\.\d+(-slim)?$)|debian12: {os: debian-12, python: "3.11"}
  bullseye: {os: debian-12, python: "3.9", is_exact: false}
  buster|stretch: {os: debian-12, python: "3.7", is_exact: false}
  noble|(ubuntu|^)24\.04: {os: ubuntu-24.04, python: "3.12"}
  jammy|(ubuntu|^)22\.04: {os: ubuntu-22.04, python: "3.10"}
  focal|(ubuntu|^)20\.04: {os: ubuntu-22.04, python: "3.8", is_exact: false}
  bionic|xenial|(ubuntu|^)1[68]\.04: {os: ubuntu-22.04, python: "3.6", is_exact: false}

# Images that can't be imported, since a base needs glibc and bash, and a cell needs Python 3.
without_equivalent: python:2.*|scratch:latest|.*\b(alpine|busybox|distroless|nanoserver|windowsservercore)\b.*

# Images that only supply a program to `COPY --from`, each with the package that provides that program.
tools:
  (ghcr.io/astral-sh|astral)/uv: uv
