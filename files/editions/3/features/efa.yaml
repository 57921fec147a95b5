description: AWS's Elastic Fabric Adapter for NCCL. It compiles libfabric with CUDA, and aws-ofi-nccl
options:
  git: https://github.com/aws/aws-ofi-nccl
  # P6 instances need version 1.15, and CUDA 13 needs 1.17. Version 1.17.0 leaks memory in long jobs.
  ref: v1.17.3
  patches: []

features: [rdma]
apt: [libhwloc15, libatomic1]
# On P5 and later instances the plugin needs RDMA write. libfabric omits that feature when it is compiled against Debian
# 12's rdma-core 44, so use conda's newer one.
conda: ["rdma-core>=50"]
sources:
  libfabric:
    debian: trixie/libfabric
    builder: script
    cuda: true
    against: [rdma-core]
    # libfabric loads CUDA with dlopen, so that it also works on a node without a GPU.
    script: |
      [ -x configure ] || ./autogen.sh
      cuda=$(dirname "$(dirname "$(find "$CUDA_HOME" -name cuda_runtime.h -print -quit)")")
      ./configure --prefix="$PREFIX" --disable-static --enable-only --enable-efa="$CONDA_PREFIX" --enable-shm --enable-tcp \
        --with-cuda="$cuda" --enable-cuda-dlopen
      grep -q 'define HAVE_CAPS_RDMA_WRITE 1' config.h || { echo "libfabric found no RDMA write in rdma-core"; exit 1; }
      make install-strip DESTDIR="$DESTDIR"
      find "$DESTDIR" -name '*.la' -delete
    toolchain: {apt: [autoconf, automake, libtool]}
  aws-ofi-nccl:
    git: ${{ git }}
    ref: ${{ ref }}
    patches: ${{ patches }}
    builder: script
    cuda: true
    against: [libfabric, rdma-core]
    env: {RELEASE: "${{ ref }}"}
    script: |
      # Later releases ask git for their version unless this file has it, and a build sees no repository.
      [ -e .release_version ] || echo "${RELEASE#v}" | tr / - >.release_version
      [ -x configure ] || bash autogen.sh
      cuda=$(dirname "$(dirname "$(find "$CUDA_HOME" -name cuda_runtime.h -print -quit)")")
      ./configure --prefix="$PREFIX" --with-libfabric="$PREFIX" --with-cuda="$cuda" --enable-platform-aws --disable-tests
      make install-strip DESTDIR="$DESTDIR"
      find "$DESTDIR" -name '*.la' -delete
    toolchain: {apt: [autoconf, automake, libtool, libhwloc-dev]}

checks:
  libfabric has the EFA provider, and NCCL's plugin loads: |
    fi_info --list | grep -q '^efa:'
    python3 -c 'import ctypes; ctypes.CDLL("libnccl-net.so")'
  libfabric finds the CUDA runtime: |
    FI_LOG_LEVEL=info fi_info --list >log 2>&1
    ! grep 'Failed to dlopen libcudart' log

when:
  - if: {cuda: none}
    refuse:
      why: is for NCCL, which a CPU cell doesn't have
      hint: "put it under `when: [{unless: {cuda: none}, features: [efa]}]`"
  - if: {cuda: "<12", ref: "v1.1[3-7].*"}
    refuse:
      why: would take aws-ofi-nccl ${{ ref }}, which needs CUDA 12 or later
      hint: "put it under `when: [{if: {cuda: '>=12'}, features: [efa]}]`"
  - if: {cuda: ">=13", ref: ["v1.[0-9].*", "v1.1[0-6].*"]}
    refuse:
      why: would take aws-ofi-nccl ${{ ref }}, and only 1.17 and later compile for CUDA ${{ cuda }}
      hint: leave `ref` out
  - if: {cuda: ">=12"}
    sources:
      libfabric: {toolchain: {conda: [cuda-nvml-dev]}}
    when:
      # libfabric loads the CUDA runtime as libcudart.so. Neither conda's runtime package nor NVIDIA's wheel has a file
      # of that name, so add the development package.
      - unless: {frameworks_from: base}
        conda: [cuda-cudart-dev]
