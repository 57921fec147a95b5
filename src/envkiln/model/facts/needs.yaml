# What packages need and their metadata doesn't say. docs/needs.md explains the keys.

torch-numpy-1:
  when: [pytorch<2.3, torch<2.3]
  limits: [numpy<2]
  why: built for NumPy 1, so `Tensor.numpy()` fails beside NumPy 2
tensorflow-numpy-1:
  when: [tensorflow<2.18, tensorflow-cpu<2.18]
  limits: [numpy<2]
  why: built for NumPy 1, so the import fails beside NumPy 2
jax-numpy-1:
  when: [jaxlib<0.4.26]
  limits: [numpy<2]
  why: built for NumPy 1
old-tensorflow:
  when: [tensorflow<2.7]
  limits: [numpy<1.24, protobuf<3.21]
  why: uses `np.object`, and generated code that protobuf 4 refuses
torch-mkl:
  when: [pytorch<2.1]
  limits: [mkl<2024.1]
  why: links to iJIT_NotifyEvent, which MKL 2024.1 dropped
torch-setuptools:
  when: [pytorch<2.1, torch<2.1]
  limits: [setuptools<70]
  why: "`torch.utils.cpp_extension` imports `pkg_resources.packaging`, which setuptools 70 dropped"
  optional: true
pkg-resources:
  when: [tensorboard<2.21, ctranslate2<4.6, librosa<0.10]
  limits: [setuptools<82]
  why: imports `pkg_resources`, which setuptools 82 dropped
tensorboard-protobuf:
  when: [tensorboard<2.10]
  limits: [protobuf<3.21]
  why: has generated code that protobuf 4 refuses
tensorboard-numpy-1:
  when: [tensorboard<2.17]
  limits: [numpy<2]
  why: uses names that NumPy 2 dropped
  optional: true
diffusers-hub:
  when: [diffusers<0.29, sentence-transformers<2.3]
  limits: [huggingface_hub<0.26]
  why: imports `cached_download`, which later releases drop
streamlit-altair:
  when: [streamlit<1.22]
  limits: [altair<5]
  why: imports `altair.vegalite.v4`
basicsr-torchvision:
  when: [basicsr<1.4.3]
  limits: [torchvision<0.17]
  why: imports `torchvision.transforms.functional_tensor`
  optional: true
typing-extensions-3:
  when: [typing_extensions<4]
  limits: [referencing<0.36, beautifulsoup4<4.13, multidict<6.1]
  why: later releases need typing_extensions 4, which their conda packages don't say

opencv:
  when: [opencv-python, opencv-contrib-python]
  links: {libGL.so.1: libgl1, libglib-2.0.so.0: libglib2.0-0}
  why: is built with windows
open3d:
  when: [open3d, open3d-cpu]
  links: {libGL.so.1: libgl1, libEGL.so.1: libegl1, libudev.so.1: libudev1}
  why: is built with windows
magic:
  when: [python-magic]
  opens: {libmagic.so.1: libmagic1}
  why: only wraps that library
zbar:
  when: [pyzbar]
  opens: {libzbar.so.0: libzbar0}
  why: only wraps that library
cairo:
  when: [cairocffi]
  opens: {libcairo.so.2: libcairo2}
  why: only wraps that library
tensorflow-cudnn:
  when: ["tensorflow>=2.4,<2.14", "tensorflow-gpu>=2.4"]
  opens: {libcudnn.so.8: "conda::cudnn"}
  why: without it, TensorFlow sees no GPU
  optional: true
  only_for_gpus: true
turbojpeg:
  when: [pyturbojpeg]
  opens: {libturbojpeg.so.0: libturbojpeg0}
  why: only wraps that library
vlc:
  when: [python-vlc]
  opens: {libvlc.so.5: libvlc5}
  why: only wraps that library
mpi:
  when: [mpi4py>=4.1]
  links: {libmpi.so.40: openmpi-bin}
  why: its wheels take whichever MPI is there
  optional: true
pandoc:
  when: [pypandoc]
  programs: {pandoc: pandoc}
  why: only wraps that program
portaudio:
  when: [sounddevice]
  opens: {libportaudio.so.2: libportaudio2}
  why: only wraps that library
  optional: true
whisper:
  when: [openai-whisper, torchcodec]
  programs: {ffmpeg: ffmpeg}
  why: reads audio and video with FFmpeg
  optional: true
ffmpeg:
  when: [ffmpeg-python, pydub]
  programs: {ffmpeg: ffmpeg}
  why: runs it for most formats
  optional: true
git:
  when: [gitpython]
  programs: {git: git}
  why: "`import git` fails without it"
  optional: true
graphviz:
  when: [graphviz, pydot]
  programs: {dot: graphviz}
  why: draws with it
  optional: true
tesseract:
  when: [pytesseract]
  programs: {tesseract: tesseract-ocr}
  why: only wraps that program
poppler:
  when: [pdf2image]
  programs: {pdftoppm: poppler-utils}
  why: only wraps that program
java:
  when: [pyspark]
  programs: {java: default-jre-headless}
  why: runs on the JVM
  optional: true

torch-compile:
  when: [torch>=2]
  programs: {g++: g++}
  why: "`torch.compile` and Triton compile code as they run"
  use: compile
deepspeed:
  when: [deepspeed]
  programs: {g++: g++, nvcc: "conda::cuda-nvcc"}
  why: compiles its operations at their first use
  use: compile
  only_for_gpus: true
nccl:
  when: [nccl, libnccl2, nvidia-nccl-cu11, nvidia-nccl-cu12, nvidia-nccl-cu13]
  opens: {libibverbs.so.1: ibverbs-providers}
  why: without it, NCCL takes TCP on InfiniBand, and says so only in an INFO line
  use: rdma
  only_for_gpus: true

numba-cache:
  when: [numba]
  caches: {NUMBA_CACHE_DIR: .cache/numba}
  why: fails at the first cached function
triton-cache:
  when: [triton, pytorch-triton]
  caches: {TRITON_CACHE_DIR: .triton/cache}
  why: fails at the first kernel
torch-cache:
  when: [torch]
  caches: {TORCH_HOME: .cache/torch, TORCH_EXTENSIONS_DIR: .cache/torch_extensions}
  why: can't download weights or build extensions
  optional: true
matplotlib-cache:
  when: [matplotlib]
  caches: {MPLCONFIGDIR: .config/matplotlib}
  why: lists the fonts again at each start
  optional: true
hugging-face-cache:
  when: [huggingface-hub]
  caches: {HF_HOME: .cache/huggingface}
  why: can't download a model
keras-cache:
  when: [keras]
  caches: {KERAS_HOME: .keras}
  why: can't download weights
  optional: true
cupy-cache:
  when: [cupy, cupy-cuda11x, cupy-cuda12x, cupy-cuda13x]
  caches: {CUPY_CACHE_DIR: .cupy/kernel_cache}
  why: fails at the first kernel
