description: Horovod, compiled against the cell's PyTorch, TensorFlow and NCCL
options:
  # Either a `version` from PyPI, which gets envkiln's patches, or a fork, given by `git` and `ref`.
  version: 0.28.1
  git:
  ref:
  patches: []
  gloo: true
  mpi: false
  # How CUDA cells link NCCL: shared, static or none. `static` needs the `nccl` feature, built from a fork.
  nccl: shared

pip: [cloudpickle, psutil, pyyaml, packaging, cffi, numpy]
sources:
  horovod:
    builder: pip
    cuda: true
    against: [cloudpickle, psutil, pyyaml, packaging, cffi, numpy]
    toolchain:
      apt: [cmake]
      # These static libraries make up 90% of CUDA 11's toolchain, and Horovod links to none of them.
      nvcc_without: ["*/libcublas*.a", "*/libcufft*.a", "*/libcurand*.a", "*/libcusolver*.a", "*/libcusparse*.a",
                     "*/liblapack*.a", "*/libnpp*.a", "*/libnvptxcompiler*.a", "*/libnvrtc*.a"]
    env:
      HOROVOD_WITHOUT_MXNET: 1
      # By default Horovod compiles for the CPU of the build host, which the nodes may not have.
      HOROVOD_BUILD_ARCH_FLAGS: -mf16c -mavx -mfma

when:
  - if: {git: none}
    sources:
      horovod: {sdist: "horovod==${{ version }}"}
    when:
      - if: {version: 0.28.*}
        sources:
          horovod:
            patches: [../../1/files/patches/horovod-no-debug-info.patch, ../files/patches/horovod-less-compiling.patch]
      - if: {version: 0.28.*, pytorch: ">=2.1"}
        sources:
          horovod: {patches: ../../1/files/patches/horovod-cxx17.patch}
  - sources:
      horovod: {git: "${{ git }}", ref: "${{ ref }}", patches: "${{ patches }}"}
  - if: {platform: linux/arm64}
    sources:
      horovod: {env: {HOROVOD_BUILD_ARCH_FLAGS: -march=armv8-a}}

  - if: {pytorch: none}
    sources:
      horovod: {env: {HOROVOD_WITHOUT_PYTORCH: 1}}
  - unless: {pytorch: none}
    sources:
      horovod: {against: torch, env: {HOROVOD_WITH_PYTORCH: 1}}
    checks:
      two Horovod ranks add PyTorch tensors: |
        cat >job.py <<'END'
        import horovod.torch as hvd, torch
        hvd.init()
        total = hvd.allreduce(torch.tensor([hvd.rank() + 1.0]), op=hvd.Sum).item()
        assert (hvd.size(), total) == (2, 3), (hvd.size(), total)
        END
        horovodrun -np 2 --start-timeout 300 python job.py
  - if: {tensorflow: none}
    sources:
      horovod: {env: {HOROVOD_WITHOUT_TENSORFLOW: 1}}
  - unless: {tensorflow: none}
    sources:
      horovod: {against: tensorflow, env: {HOROVOD_WITH_TENSORFLOW: 1}}
    checks:
      two Horovod ranks add TensorFlow tensors: |
        cat >job.py <<'END'
        import horovod.tensorflow as hvd, tensorflow as tf
        hvd.init()
        total = float(hvd.allreduce(tf.constant(hvd.rank() + 1.0), op=hvd.Sum))
        assert (hvd.size(), total) == (2, 3), (hvd.size(), total)
        END
        CUDA_VISIBLE_DEVICES= horovodrun -np 2 --start-timeout 300 python job.py

  - if: {gloo: "true"}
    sources:
      horovod: {env: {HOROVOD_WITH_GLOO: 1}}
  - unless: {gloo: "true"}
    sources:
      horovod: {env: {HOROVOD_WITHOUT_GLOO: 1}}
  - if: {mpi: "true"}
    features: [mpi]
    sources:
      horovod: {against: openmpi, env: {HOROVOD_WITH_MPI: 1, OMPI_CC: gcc, OMPI_CXX: g++}}
  # `mpi: base` uses the MPI that the base image provides.
  - if: {mpi: base}
    sources:
      horovod: {env: {HOROVOD_WITH_MPI: 1}}
  - if: {mpi: "false"}
    sources:
      horovod: {env: {HOROVOD_WITHOUT_MPI: 1}}

  - if: {cuda: ">0", nccl: [shared, static]}
    features: [nccl]
    sources:
      horovod:
        # This matches whichever NCCL the cell has: a fork, conda's package or NVIDIA's wheel.
        against: "*nccl*"
        env:
          HOROVOD_GPU_OPERATIONS: NCCL
          HOROVOD_NCCL_LINK: "${{ nccl }}"
    checks:
      Horovod was compiled with NCCL: horovodrun --check-build | grep '\[X\] NCCL'
