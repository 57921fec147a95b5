steps_keep_owners: true
refuses_references: true
changes:
  - The image holds a copy of the lock, which names its edition. So its top layer and its digest change.
  - >-
    An image for CUDA 13.4 or later starts on driver 580, as every CUDA 13 image does. NVIDIA_REQUIRE_CUDA takes that
    driver from the major version.
  - Sources can be compiled with CUDA 13.4 and 13.5, and for the Rubin GPUs (sm 107) and other newer ones in a fleet.
