nodes:
  v100: {gpu: V100, driver: 580.65.06, runtime: enroot 4.0}
  t4: {instance: g4dn.xlarge, driver: 470.256.02, except: ["*cuda12.*"]}
  a100: {instance: Standard_ND96asr_A100_v4, driver: 535, runtime: docker 20.10}
  h100: {gpu: NVIDIA H100 80GB HBM3, driver: 580.65.06, runtime: gke}
  desk: {gpu: RTX 4080, driver: 570, runtime: podman}
  graviton: {cpu: aarch64, runtime: containerd, except: [packages]}
  cpu: {}
gpus:
  RTX 4080: {sm: 89, brand: geforce}
instances:
  Standard_ND96*_A100_v4: {gpu: A100}
toolkits:
  12.7: {paired_driver: 565.57.01, lowest_driver: 525, sm: [50, 90]}
