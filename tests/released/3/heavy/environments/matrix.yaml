# The shipped features that are too large for the quick tests.
environments:
  heavy:
    python: 3.12
    features: [determined, notebook, gcloud, mpi]
  trixie:
    os: debian-13
    python: 3.9
    conda_cli: false
    compression: zstd
