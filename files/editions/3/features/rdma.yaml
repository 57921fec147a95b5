description: InfiniBand and RoCE for NCCL, UCX and Open MPI, with the commands that diagnose them

uses: [rdma]
# These come from Debian, so that wheels can also find them through the loader's cache. conda's UCX brings its own copy.
apt: [libibverbs1, ibverbs-providers, librdmacm1, ibverbs-utils, rdmacm-utils, infiniband-diags]
# Don't set MELLANOX_VISIBLE_DEVICES. If it is set, enroot fails on a node without InfiniBand, and hides EFA devices.

checks:
  the verbs library loads, with the providers for NVIDIA's and AWS's adapters: |
    python3 -c 'import ctypes; [ctypes.CDLL(name) for name in ("libibverbs.so.1", "libmlx5.so.1", "libefa.so.1")]'
    test -e /etc/libibverbs.d/mlx5.driver && command -v ibv_devinfo ibstat rping >/dev/null
