description: Kubernetes, with the driver mounted in /usr/local/nvidia and the loader's cache not refreshed
features: [kubernetes]

when:
  - unless: {cuda: none}
    checks:
      the driver's libraries will be found: |
        [[ :${LD_LIBRARY_PATH:-}: == *:/usr/local/nvidia/lib64:* ]] ||
          { echo "LD_LIBRARY_PATH lacks /usr/local/nvidia/lib64, where GKE mounts libcuda"; exit 1; }
      the driver's programs will be found: |
        [[ :$PATH: == *:/usr/local/nvidia/bin:* ]] ||
          { echo "PATH lacks /usr/local/nvidia/bin, where GKE mounts nvidia-smi"; exit 1; }
