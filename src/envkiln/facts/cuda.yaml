# Packages, on conda-forge or PyPI, that go into the CUDA layers.
packages:
  [cudatoolkit, cuda-*, cudnn, libcudnn*, nccl, libcublas*, libcudss*, libcufft*, libcufile*, libcurand*,
   libcusolver*, libcusparse*, cusparselt, cutensor, libnpp*, libnvjitlink*, libnvjpeg*, libnvshmem*, nvidia-*]

# paired_driver: the Linux driver that the toolkit was released with
# lowest_driver: the oldest that runs it, by minor-version compatibility; absent before CUDA 11
# sm:            the lowest and highest compute capability that its nvcc compiles for
# gcc:           the newest major that its nvcc accepts
# source:        `compiler` where sm and gcc were read from NVIDIA's ptxas and host_config.h, else
#                `notes`: copies of NVIDIA's release notes, and Spack's and Nix's tables. Driver
#                numbers are always from the notes.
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
  13.1: {paired_driver: 590.44.01, lowest_driver: 580, sm: [75, 121], gcc: 15, source: notes}
  13.2: {paired_driver: 595.45.04, lowest_driver: 580, sm: [75, 121], gcc: 15, source: notes}
  13.3: {paired_driver: 610.43.02, lowest_driver: 580, sm: [75, 121], gcc: 15, source: notes}
