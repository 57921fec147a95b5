description: InfiniBand and RoCE for NCCL, UCX and Open MPI, with the commands that diagnose them

uses: [rdma]
# Debian's, so that the loader's cache gives them to wheels too. conda's UCX brings a copy of its own.
apt: [libibverbs1, ibverbs-providers, librdmacm1, ibverbs-utils, rdmacm-utils, infiniband-diags]
# MELLANOX_VISIBLE_DEVICES must stay unset. With it enroot fails on a node that has no InfiniBand, and hides EFA.

checks:
  the verbs library loads, with the providers for NVIDIA's and AWS's adapters: |
    python3 -c 'import ctypes; [ctypes.CDLL(name) for name in ("libibverbs.so.1", "libmlx5.so.1", "libefa.so.1")]'
    test -e /etc/libibverbs.d/mlx5.driver && command -v ibv_devinfo ibstat rping >/dev/null
