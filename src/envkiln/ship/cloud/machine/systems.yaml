# What machine images are made of. In a value, {arch} is amd64 or arm64, {branch} is the driver's,
# and the other names in braces are keys of the system.

# aws, govcloud: the publisher's account, and the pattern of its AMIs' names
# google:        the project and family, by architecture
# drivers:       packages, by where they come from and by kind of kernel module
systems:
  debian-12:
    id: debian
    version: 12
    codename: bookworm
    user: admin
    aws: 136693071363/debian-12-{arch}-*
    google: {amd64: debian-cloud/debian-12, arm64: debian-cloud/debian-12-arm64}
    components: main contrib non-free non-free-firmware
    filesystems: [nfs]
    only_driver_branch: 535
    drivers:
      os:
        open: [nvidia-open-kernel-dkms, libcuda1, libnvidia-nvvm4, nvidia-smi, nvidia-persistenced]
        proprietary: [nvidia-kernel-dkms, libcuda1, libnvidia-nvvm4, nvidia-smi, nvidia-persistenced]
      nvidia:
        open: [nvidia-kernel-open-dkms, nvidia-driver-cuda, nvidia-persistenced]
        proprietary: [nvidia-kernel-dkms, nvidia-driver-cuda, nvidia-persistenced]
  ubuntu-22.04:
    id: ubuntu
    version: 22.04
    codename: jammy
    user: ubuntu
    aws: 099720109477/ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-{arch}-server-*
    govcloud: 513442679011/ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-{arch}-server-*
    google: {amd64: ubuntu-os-cloud/ubuntu-2204-lts, arm64: ubuntu-os-cloud/ubuntu-2204-lts-arm64}
    filesystems: [nfs, efs, lustre]
    drivers: &ubuntu-drivers
      os:
        open: ["nvidia-headless-{branch}-server-open", "nvidia-utils-{branch}-server"]
        proprietary: ["nvidia-headless-{branch}-server", "nvidia-utils-{branch}-server"]
      nvidia:
        open: [nvidia-open]
        proprietary: [cuda-drivers]
  ubuntu-24.04:
    id: ubuntu
    version: 24.04
    codename: noble
    user: ubuntu
    aws: 099720109477/ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{arch}-server-*
    govcloud: 513442679011/ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{arch}-server-*
    google: {amd64: ubuntu-os-cloud/ubuntu-2404-lts-amd64, arm64: ubuntu-os-cloud/ubuntu-2404-lts-arm64}
    filesystems: [nfs, efs, lustre]
    drivers: *ubuntu-drivers

# Vendors' apt repositories. {nvidia} is NVIDIA's name for the system and architecture.
repositories:
  nvidia:
    address: https://developer.download.nvidia.com/compute/cuda/repos/{nvidia} /
    key: https://developer.download.nvidia.com/compute/cuda/repos/{nvidia}/3bf863cc.pub
  container-toolkit:
    address: https://nvidia.github.io/libnvidia-container/stable/deb/{arch} /
    key: https://nvidia.github.io/libnvidia-container/gpgkey
  efs:
    address: https://amazon-efs-utils.aws.com/repo/deb/{id}/{version} {version} main
    key: https://amazon-efs-utils.aws.com/efs-utils.gpg
  lustre:
    address: https://fsx-lustre-client-repo.s3.amazonaws.com/ubuntu {codename} main
    key: https://fsx-lustre-client-repo-public-keys.s3.amazonaws.com/fsx-ubuntu-public-key.asc

# The machines that builds run on, unless cloud.yaml names others. They need no GPU.
instance_types:
  aws: {amd64: m6i.xlarge, arm64: m6g.xlarge}
  google: {amd64: n2-standard-4, arm64: t2a-standard-4}

# The kernel's modules for each fast network.
network_modules:
  infiniband: [ib_uverbs, ib_umad, rdma_ucm, mlx5_ib]
  roce: [ib_uverbs, rdma_ucm, mlx5_ib]
  efa: [ib_uverbs, efa]
