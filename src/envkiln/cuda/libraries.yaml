# NVIDIA's libraries that other packages load. This table is used for checks and new solves, never for existing locks.
#
# files:    globs for its file names, up to the `.so`
# conda:    its package on conda-forge, whose major version is that of the soname
# wheel:    its project on PyPI. {cu} is a suffix such as `-cu12`, and {old_cu} is the same but empty from CUDA 13 on
# cuda:     the major CUDA versions that have each major version of the soname. By default the two are equal
# optional: only a few uses need it, so it is never added automatically
# probed:   programs load it just to see whether it is present, so only linking to it counts as a need
# apart:    it is not part of the toolkit, so conda's `cudatoolkit` and `targets` folder don't contain it
# beside:   other conda packages that are added together with it
cuBLAS: {files: [libcublas, libcublasLt], conda: libcublas, wheel: "nvidia-cublas{old_cu}"}
cuDNN:
  {files: [libcudnn, libcudnn_*], conda: cudnn, wheel: "nvidia-cudnn{cu}", apart: true,
   cuda: {7: [10], 8: [11, 12], 9: [11, 12, 13]}}
cuFFT:
  {files: [libcufft, libcufftw], conda: libcufft, wheel: "nvidia-cufft{old_cu}", cuda: {10: [10, 11], 11: [12], 12: [13]}}
cuRAND: {files: [libcurand], conda: libcurand, wheel: "nvidia-curand{old_cu}", cuda: {}}
cuSOLVER:
  {files: [libcusolver, libcusolverMg], conda: libcusolver, wheel: "nvidia-cusolver{old_cu}",
   cuda: {10: [10, 11], 11: [11, 12], 12: [13]}}
cuSPARSE:
  {files: [libcusparse], conda: libcusparse, wheel: "nvidia-cusparse{old_cu}", cuda: {10: [10], 11: [11], 12: [12, 13]}}
NPP: {files: [libnpp*], conda: libnpp, wheel: "nvidia-npp{old_cu}"}
nvJitLink: {files: [libnvJitLink], conda: libnvjitlink, wheel: "nvidia-nvjitlink{old_cu}", probed: true}
nvJPEG: {files: [libnvjpeg], conda: libnvjpeg, wheel: "nvidia-nvjpeg{old_cu}"}
# Kernels that are compiled at run time include the runtime's headers.
NVRTC: {files: [libnvrtc], conda: cuda-nvrtc, wheel: "nvidia-cuda-nvrtc{old_cu}", beside: [cuda-cudart-dev]}
the CUDA runtime: {files: [libcudart], conda: cuda-cudart, wheel: "nvidia-cuda-runtime{old_cu}", probed: true}

NCCL: {files: [libnccl], conda: nccl, wheel: "nvidia-nccl{cu}", cuda: {}, apart: true, optional: true}
cuTENSOR: {files: [libcutensor*], conda: cutensor, wheel: "cutensor{cu}", cuda: {}, apart: true, optional: true}
cuSPARSELt:
  {files: [libcusparseLt], conda: cusparselt, wheel: "nvidia-cusparselt{cu}", cuda: {}, apart: true, optional: true}
CUPTI: {files: [libcupti], conda: cuda-cupti, wheel: "nvidia-cuda-cupti{old_cu}", optional: true, probed: true}
TensorRT:
  {files: [libnvinfer*, libnvonnxparser], conda: "", wheel: "tensorrt{cu}-libs", cuda: {}, apart: true, optional: true,
   probed: true}
