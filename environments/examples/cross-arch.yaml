# yaml-language-server: $schema=../matrix.schema.json
# One spec for an x86-64 cluster and an Arm one, built on either kind of host and carried over for enroot:
#
#   envkiln build  -f environments/examples/cross-arch.yaml --platform linux/arm64
#   envkiln export -f environments/examples/cross-arch.yaml --platform linux/arm64 --format sqsh
#
# Each platform has its own lock, so nothing follows the host by accident.
environments:
  cross-arch:
    platform: [linux/amd64, linux/arm64]
    python: 3.13
    conda: [numpy]
    conda_cli: false
    features: [nss]
    checks:
      NumPy solves a system: python3 -c 'import numpy as n; assert n.allclose(n.linalg.solve(2 * n.eye(3), n.ones(3)), 0.5)'
