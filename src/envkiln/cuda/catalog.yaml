# This file is only used to check images, so entries can be added at any time. The GPUs that an image is compiled for
# come from its edition's cuda.yaml.
#
# paired_driver: the Linux driver that the toolkit was released with
# lowest_driver: the oldest driver that runs it, through minor-version compatibility; absent before CUDA 11
# sm:            the lowest and highest compute capability that its nvcc compiles for
# gcc:           the newest major version of gcc that its nvcc accepts
# source:        `compiler` where sm and gcc were read from NVIDIA's ptxas and host_config.h, else
#                `notes`: copies of NVIDIA's release notes, and Spack's and Nix's tables. Driver
#                numbers are from the notes; for 13.4 and 13.5, from the drivers published with them.
toolkits:
  10.0: {paired_driver: 410.48, sm: [30, 75], gcc: 7, source: notes}
  10.1: {paired_driver: 418.39, sm: [30, 75], gcc: 8, source: notes}
  10.2: {paired_driver: 440.33, sm: [30, 75], gcc: 8, source: notes}
  11.0: {paired_driver: 450.51.05, lowest_driver: 450.36.06, sm: [35, 80], gcc: 9, source: notes}
  11.1: {paired_driver: 455.23, lowest_driver: 450.80.02, sm: [35, 86], gcc: 10, source: notes}
  11.2: {paired_driver: 460.27.03, lowest_driver: 450.80.02, sm: [35, 86], gcc: 10, source: notes}
  11.3: {paired_driver: 465.19.01, lowest_driver: 450.80.02, sm: [35, 86], gcc: 10, source: notes}
  11.4: {paired_driver: 470.42.01, lowest_driver: 450.80.02, sm: [35, 87], gcc: 11, source: notes}
  11.5: {paired_driver: 495.29.05, lowest_driver: 450.80.02, sm: [35, 87], gcc: 11, source: notes}
  11.6: {paired_driver: 510.39.01, lowest_driver: 450.80.02, sm: [35, 87], gcc: 11, source: notes}
  11.7: {paired_driver: 515.43.04, lowest_driver: 450.80.02, sm: [35, 87], gcc: 11, source: notes}
  11.8: {paired_driver: 520.61.05, lowest_driver: 450.80.02, sm: [35, 90], gcc: 11, source: compiler}
  12.0: {paired_driver: 525.60.13, lowest_driver: 525, sm: [50, 90], gcc: 12, source: compiler}
  12.1: {paired_driver: 530.30.02, lowest_driver: 525, sm: [50, 90], gcc: 12, source: notes}
  12.2: {paired_driver: 535.54.03, lowest_driver: 525, sm: [50, 90], gcc: 12, source: notes}
  12.3: {paired_driver: 545.23.06, lowest_driver: 525, sm: [50, 90], gcc: 12, source: compiler}
  12.4: {paired_driver: 550.54.14, lowest_driver: 525, sm: [50, 90], gcc: 13, source: compiler}
  12.5: {paired_driver: 555.42.02, lowest_driver: 525, sm: [50, 90], gcc: 13, source: notes}
  12.6: {paired_driver: 560.28.03, lowest_driver: 525, sm: [50, 90], gcc: 13, source: compiler}
  12.8: {paired_driver: 570.26, lowest_driver: 525, sm: [50, 120], gcc: 14, source: compiler}
  12.9: {paired_driver: 575.51.03, lowest_driver: 525, sm: [50, 121], gcc: 14, source: compiler}
  13.0: {paired_driver: 580.65.06, lowest_driver: 580, sm: [75, 121], gcc: 15, source: compiler}
  13.1: {paired_driver: 590.44.01, lowest_driver: 580, sm: [75, 121], gcc: 15, source: compiler}
  13.2: {paired_driver: 595.45.04, lowest_driver: 580, sm: [75, 121], gcc: 15, source: compiler}
  13.3: {paired_driver: 610.43.02, lowest_driver: 580, sm: [75, 121], gcc: 15, source: compiler}
  13.4: {paired_driver: 615.71.09, lowest_driver: 580, sm: [75, 121], gcc: 16, source: compiler}
  13.5: {paired_driver: 620.70.06, lowest_driver: 580, sm: [75, 121], gcc: 16, source: compiler}

# Compute capabilities that need at least this toolkit, although they are within the range of earlier ones.
sm_since: {103: 12.9, 107: 13.4}

# sm:          the compute capability, from NVIDIA's list of CUDA GPUs
# brand:       what NVIDIA_REQUIRE_CUDA compares with; by default `datacenter`, which is tesla or nvidia
# last_driver: the last driver branch that supports it
# cpu:         the CPU's architecture, for a GPU that comes on one board with its CPU
gpus:
  K80: {sm: 37, last_driver: 470}
  M60: {sm: 52, last_driver: 580}
  P100: {sm: 60, last_driver: 580}
  P4: {sm: 61, last_driver: 580}
  P40: {sm: 61, last_driver: 580}
  GTX 1080 Ti: {sm: 61, brand: geforce, last_driver: 580}
  V100: {sm: 70, last_driver: 580}
  T4: {sm: 75}
  T4G: {sm: 75}
  RTX 2080 Ti: {sm: 75, brand: geforce}
  A30: {sm: 80}
  A100: {sm: 80}
  A800: {sm: 80}
  A2: {sm: 86}
  A10: {sm: 86}
  A10G: {sm: 86}
  A16: {sm: 86}
  A40: {sm: 86}
  RTX 3090: {sm: 86, brand: geforce}
  RTX A4000: {sm: 86, brand: nvidiartx}
  RTX A5000: {sm: 86, brand: nvidiartx}
  RTX A6000: {sm: 86, brand: nvidiartx}
  L4: {sm: 89}
  L40: {sm: 89}
  L40S: {sm: 89}
  RTX 4090: {sm: 89, brand: geforce}
  RTX 4000 Ada: {sm: 89, brand: nvidiartx}
  RTX 5000 Ada: {sm: 89, brand: nvidiartx}
  RTX 6000 Ada: {sm: 89, brand: nvidiartx}
  H20: {sm: 90}
  H100: {sm: 90}
  H200: {sm: 90}
  H800: {sm: 90}
  GH200: {sm: 90, cpu: arm64}
  B200: {sm: 100}
  GB200: {sm: 100, cpu: arm64}
  B300: {sm: 103}
  GB300: {sm: 103, cpu: arm64}
  Rubin: {sm: 107}
  Vera Rubin: {sm: 107, cpu: arm64}
  VR NVL72: {sm: 107, cpu: arm64}
  VR200: {sm: 107, cpu: arm64}
  RTX 5090: {sm: 120, brand: geforce}
  RTX PRO 4000: {sm: 120, brand: nvidiartx}
  RTX PRO 4500: {sm: 120, brand: nvidiartx}
  RTX PRO 5000: {sm: 120, brand: nvidiartx}
  RTX PRO 6000: {sm: 120, brand: nvidiartx}
  GB10: {sm: 121, cpu: arm64}

# Instance types by glob, from the clouds' manuals; the first match wins. `cpu` defaults to the GPU's, or amd64.
# `network` is set if the largest size of the type has a fast network for NCCL.
instances:
  # AWS
  p2.*: {gpu: K80}
  p3.*: {gpu: V100}
  p3dn.*: {gpu: V100, network: efa}
  g3.*: {gpu: M60}
  g3s.*: {gpu: M60}
  g4dn.*: {gpu: T4}
  g5g.*: {gpu: T4G, cpu: arm64}
  p4d.*: {gpu: A100, network: efa}
  p4de.*: {gpu: A100, network: efa}
  g5.*: {gpu: A10G}
  g6.*: {gpu: L4}
  gr6.*: {gpu: L4}
  g6f.*: {gpu: L4}
  gr6f.*: {gpu: L4}
  g6e.*: {gpu: L40S}
  g7.*: {gpu: RTX PRO 4500}
  g7e.*: {gpu: RTX PRO 6000}
  p5.*: {gpu: H100, network: efa}
  p5e.*: {gpu: H200, network: efa}
  p5en.*: {gpu: H200, network: efa}
  p6-b200.*: {gpu: B200, network: efa}
  p6e-gb200.*: {gpu: GB200, network: efa}
  p6-b300.*: {gpu: B300, network: efa}
  p6e-gb300*.*: {gpu: GB300, network: efa}
  p7-rubin.*: {gpu: Rubin, network: efa}
  p7-verarubin.*: {gpu: VR NVL72} # inferred from the type's name
  "[ct][24]a": {cpu: arm64} # Google's families, which AWS's globs below would otherwise match
  "[cmrt][4-9]g*.*": {cpu: arm64}
  "[ix][2-9]g*.*": {cpu: arm64}
  "i[ms]4g*.*": {cpu: arm64}
  "hpc[6-9]g*.*": {cpu: arm64}
  "[cmrt][2-9]*.*": {}
  "[dhix][1-9]*.*": {}
  z1d.*: {}
  "hpc[6-9]*.*": {}
  "u[-7]*.*": {}
  # Google Cloud. An n1 can have any of several GPUs, so a fleet must name the GPU as well.
  a2-*: {gpu: A100}
  g2-*: {gpu: L4}
  a3-ultragpu-*: {gpu: H200, network: roce}
  a3-*gpu-8g: {gpu: H100, network: gpudirect-tcpx}
  a3-*: {gpu: H100}
  a4-*: {gpu: B200, network: roce}
  a4x-highgpu-*: {gpu: GB200, network: roce}
  a4x-maxgpu-*: {gpu: GB300, network: roce}
  a5x-*: {gpu: VR NVL72, network: roce}
  g4-*: {gpu: RTX PRO 6000}
  "[cnt][24]a-*": {cpu: arm64}
  "[cemnt][1-4]-*": {}
  "[cnt][2-4]d-*": {}
  "[cm]4n-*": {}
  "[hxz][3-5]-*": {}
  "[hz]4[dm]-*": {}
