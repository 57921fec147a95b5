steps_keep_owners: true
refuses_references: true
changes:
  - The image holds a copy of the lock, which names its edition. So its top layer and its digest change.
  - Debian's base also has time zones, /etc/mime.types, `ps` and tini. So its layer changes.
  - A base image gets those that it lacks from its own apt.
  - >-
    A uid with no account has a name, such as uid12345, and a private home in every program. For that /etc/nsswitch.conf
    names one more module, and BASH_ENV is set. Python no longer sets USER.
  - The entrypoint, or else the command, runs under tini, so that it stops on its stop signal.
  - >-
    A new solve adds the NVIDIA libraries that wheels load, and the variables and files with which renderers work without
    a display, such as MUJOCO_GL=egl. Your own `env` wins.
  - pip's compiled requirements are built with the `-dev` packages and build tools under `apt`.
  - >-
    A folder or git requirement that takes its version from git is built with that version. If a lock has `0+unknown`,
    run `envkiln lock --update NAME`.
  - "`.python-version` is read as pyenv and uv read it, and so are `.tool-versions` and `runtime.txt`."
  - >-
    An image for CUDA 13.4 or later starts on driver 580, as every CUDA 13 image does. NVIDIA_REQUIRE_CUDA takes that
    driver from the major version.
  - Sources can be compiled with CUDA 13.4 and 13.5, and for the Rubin GPUs (sm 107) and other newer ones in a fleet.
  - >-
    What .gitignore and .dockerignore name, and virtual environments, are left out of a copied folder. `include` takes
    them back.
  - >-
    Your large files get layers of their own, and your small files and Python projects lie on top, so that an edit changes
    one small layer.
  - A `chown` holds, in a step and in the script of a Debian package that the cell adds.
  - "`$NAME` is refused in `env`, `labels` and paths, where no shell fills it in. `$$NAME` stands for that text."
  - An imported variable is left out if its name or its value shows a credential. A harmless one, such as PAD_TOKEN, stays.
  - >-
    With `determined`, the image no longer sets TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD. Trials resume, and `torch.load` refuses
    a file that would run code. Allow your own types with `torch.serialization.add_safe_globals`.
  - "`rdma` no longer sets MELLANOX_VISIBLE_DEVICES, so enroot starts the image on a node without InfiniBand."
  - >-
    `efa` takes aws-ofi-nccl 1.17.3, conda-forge's rdma-core and libcudart.so, for CUDA 13 and for P5 and P6 instances.
    That release needs CUDA 12 or later.
  - >-
    If every node of fleet.yaml states a runtime version that reads zstd, and none is `soci`, layers are compressed with
    it. `compression: gzip` keeps gzip. zstd now finds distant repeats, so its layers are smaller.
  - Packages' test modules get no bytecode, and only the large files of wheels keep their deflate streams.
  - "`horovod` compiles only what it links, and in fewer units."
  - An index that replaces the default one, as `--index-url` does, is no longer followed by it.
  - uv's and pixi's constraints hold, and so do both ranges of a package that a file names for conda and for pip.
  - A package with a stated hash is installed from that file, even where conda has the same version.
  - A cell with no CUDA takes conda's CPU build of torch, and leaves out an imported file's CUDA wheels.
  - A range such as `pytorch-cuda>=11.7` no longer means 11.7, and a comment no longer makes a requirements file conda's.
  - >-
    A cell that extends another inherits its `--no-index`, `--pre`, `--no-binary` and `--only-binary`, and from a cell of
    the same matrix also its `-f`. The lock keeps the lines that it was solved from, for such a cell.
