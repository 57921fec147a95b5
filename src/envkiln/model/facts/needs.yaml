# What packages need but don't declare in their metadata. docs/reference/needs.md explains the keys.
# The `why` of an entry with `limits` is copied into the notes of new locks.

torch-numpy-1:
  when: [pytorch<2.3, torch<2.3]
  limits: [numpy<2]
  why: it was built for NumPy 1, so `Tensor.numpy()` fails with NumPy 2
tensorflow-numpy-1:
  when: [tensorflow<2.18, tensorflow-cpu<2.18]
  limits: [numpy<2]
  why: it was built for NumPy 1, so importing it fails with NumPy 2
jax-numpy-1:
  when: [jaxlib<0.4.26]
  limits: [numpy<2]
  why: it was built for NumPy 1
old-tensorflow:
  when: [tensorflow<2.7]
  limits: [numpy<1.24, protobuf<3.21]
  why: it uses the removed `np.object`, and protobuf 4 rejects its generated code
tensorflow-numpy-2:
  when: ["tensorflow>=2.18,<2.23", "tensorflow-cpu>=2.18,<2.23"]
  limits: [numpy<2.6]
  why: importing it fails with NumPy 2.6
  optional: true
removed-from-numpy:
  when: [gym<0.27, imgaug<0.4.1, fasttext<0.9.4]
  limits: [numpy<2]
  why: it uses features that NumPy 2 removed, and has no newer version
  optional: true
faster-whisper-av:
  when: [faster-whisper<1.2.2]
  limits: [av<17]
  why: it opens audio with `metadata_errors`, which PyAV 19 lacks
  optional: true
skl2onnx-sklearn:
  when: [skl2onnx<1.20.1]
  limits: [scikit-learn<1.9]
  why: it imports a class that later versions of scikit-learn lack
  optional: true
torch-transformers:
  when: [pytorch<2.5, torch<2.5]
  limits: [transformers!=5.14.*]
  why: it has no public `DTensor`, which transformers 5.14 imports without requiring a newer torch
  optional: true
torch-mkl:
  when: [pytorch<2.1]
  limits: [mkl<2024.1]
  why: it links to iJIT_NotifyEvent, which MKL 2024.1 removed
torch-setuptools:
  when: [pytorch<2.1, torch<2.1]
  limits: [setuptools<70]
  why: "`torch.utils.cpp_extension` imports `pkg_resources.packaging`, which setuptools 70 removed"
  optional: true
pkg-resources:
  when: [tensorboard<2.21, ctranslate2<4.6, librosa<0.10]
  limits: [setuptools<82]
  why: it imports `pkg_resources`, which setuptools 82 removed
tensorboard-protobuf:
  when: [tensorboard<2.10]
  limits: [protobuf<3.21]
  why: protobuf 4 rejects its generated code
tensorboard-numpy-1:
  when: [tensorboard<2.17]
  limits: [numpy<2]
  why: it uses names that NumPy 2 removed
  optional: true
diffusers-hub:
  when: [diffusers<0.29, sentence-transformers<2.3]
  limits: [huggingface_hub<0.26]
  why: it imports `cached_download`, which huggingface_hub 0.26 removed
streamlit-altair:
  when: [streamlit<1.22]
  limits: [altair<5]
  why: it imports `altair.vegalite.v4`, which altair 5 removed
basicsr-torchvision:
  when: [basicsr<1.4.3]
  limits: [torchvision<0.17]
  why: it imports `torchvision.transforms.functional_tensor`, which torchvision 0.17 removed
  optional: true
typing-extensions-3:
  when: [typing_extensions<4]
  limits: [referencing<0.36, beautifulsoup4<4.13, multidict<6.1]
  why: versions above this limit need typing_extensions 4, but their conda packages don't declare that

opencv:
  when: [opencv-python, opencv-contrib-python]
  links: {libGL.so.1: libgl1, libglib-2.0.so.0: libglib2.0-0}
  why: is built with GUI support, which links to that library
open3d:
  when: [open3d, open3d-cpu]
  links: {libGL.so.1: libgl1, libEGL.so.1: libegl1, libudev.so.1: libudev1, libusb-1.0.so.0: libusb-1.0-0}
  why: is built with GUI support, which links to that library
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
  why: its wheels use the MPI that is installed on the system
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
  why: runs ffmpeg for most formats
  optional: true
git:
  when: [gitpython]
  programs: {git: git}
  why: "`import git` fails without it"
  optional: true
graphviz:
  when: [graphviz, pydot]
  programs: {dot: graphviz}
  why: draws graphs with that program
  optional: true
kaleido:
  when: [kaleido>=1]
  programs: {chromium: chromium}
  why: draws Plotly's figures in a browser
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

# These packages compute the libraries' names at run time, so the names can't be found in their binaries.
cupy-cuda-11:
  when: [cupy-cuda11x]
  gpu_libraries: [libcublas.so.11, libcurand.so.10, libcusolver.so.11, libcusparse.so.11, libnvrtc.so.11.2]
  why: only wraps those libraries
cupy-cuda-12:
  when: [cupy-cuda12x]
  gpu_libraries: [libcublas.so.12, libcurand.so.10, libcusolver.so.11, libcusparse.so.12, libnvrtc.so.12]
  why: only wraps those libraries
cupy-cuda-13:
  when: [cupy-cuda13x]
  gpu_libraries: [libcublas.so.13, libcurand.so.10, libcusolver.so.12, libcusparse.so.12, libnvrtc.so.13]
  why: only wraps those libraries
onnxruntime-cudnn:
  when: [onnxruntime-gpu>=1.19]
  gpu_libraries: [libcudnn.so.9]
  why: runs convolutions with cuDNN

# Rendering without a display. EGL uses the GPU if there is one, and otherwise Mesa, which Debian's libgl1 pulls in.
mujoco:
  when: [mujoco, mujoco-mjx, dm-control, robosuite, metaworld, gymnasium-robotics, playground, myosuite]
  opens: &egl {libEGL.so.1: libegl1, libGL.so.1: libgl1, libOpenGL.so.0: libopengl0}
  variables: {MUJOCO_GL: egl}
  why: renders with EGL where there is no display
  optional: true
pyopengl:
  when: [pyrender, pyopengl]
  opens: *egl
  variables: {PYOPENGL_PLATFORM: egl}
  why: renders with EGL where there is no display
  optional: true
pyrender:
  when: [pyrender]
  opens: {libGLU.so.1: libglu1-mesa, libXrender.so.1: libxrender1}
  why: imports its viewer, which loads those libraries
  optional: true
vtk:
  when: [vtk>=9.4, pyvista]
  opens: *egl
  why: renders with EGL where there is no display
  optional: true
moderngl:
  when: [moderngl]
  opens: *egl
  why: renders with EGL where there is no display
  optional: true
open3d-headless:
  when: [open3d, open3d-cpu]
  variables: {EGL_PLATFORM: surfaceless}
  why: otherwise Mesa looks for an X server
  optional: true
open3d-vulkan:
  when: [open3d>=0.20, open3d-cpu>=0.20]
  opens: {libvulkan.so.1: mesa-vulkan-drivers}
  why: renders with Vulkan
  optional: true
nvidia-egl:
  when:
    [mujoco, mujoco-mjx, dm-control, robosuite, metaworld, gymnasium-robotics, playground, myosuite, pyrender, pyopengl,
     vtk>=9.4, pyvista, moderngl, open3d, pybullet]
  opens: *egl
  variables: {NVIDIA_DRIVER_CAPABILITIES: graphics}
  files:
    /usr/share/glvnd/egl_vendor.d/10_nvidia.json: |
      {"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}
  why: otherwise it renders on the CPU
  optional: true
  only_for_gpus: true
qt:
  when: [pyqt5, pyqt6, pyside2, pyside6, pyside6-essentials]
  opens:
    {libGL.so.1: libgl1, libEGL.so.1: libegl1, libglib-2.0.so.0: libglib2.0-0, libfontconfig.so.1: libfontconfig1,
     libdbus-1.so.3: libdbus-1-3, libxkbcommon.so.0: libxkbcommon0}
  # Qt uses the first platform that starts, so it still uses a display if there is one.
  variables: {QT_QPA_PLATFORM: xcb;offscreen}
  why: aborts if it finds no display
  optional: true

nltk-data:
  when: [nltk]
  why: needs data such as its tokenizers, which is downloaded separately
  data:
    variable: NLTK_DATA
    fetch: python -c 'import nltk, sys; nltk.download(sys.argv[1:], raise_on_error=True)' punkt punkt_tab stopwords
    found_at: [$NLTK_DATA/*/*, /usr/share/nltk_data/*, /usr/local/share/nltk_data/*, /usr/lib/nltk_data/*,
               /usr/local/lib/nltk_data/*, /opt/*/nltk_data/*, ~/nltk_data/*]
    packages: [nltk_data, nltk-data]
tiktoken-data:
  when: [tiktoken]
  why: downloads each encoding on first use
  data:
    variable: TIKTOKEN_CACHE_DIR
    fetch: python -c 'import tiktoken as t; [t.get_encoding(name) for name in t.list_encoding_names()]'
    found_at: [$TIKTOKEN_CACHE_DIR/*, $DATA_GYM_CACHE_DIR/*]
spacy-models:
  when: [spacy]
  why: needs a trained pipeline, which is downloaded separately
  data:
    fetch: python -m spacy download en_core_web_sm
    found_at: ["*/vocab/strings.json"]
    packages: [spacy-model-*, "??-core-*", "??-dep-*", xx-ent-*]
playwright-browsers:
  when: [playwright]
  why: needs a browser, which is downloaded separately
  data:
    variable: PLAYWRIGHT_BROWSERS_PATH
    fetch: playwright install --with-deps chromium
    found_at: [$PLAYWRIGHT_BROWSERS_PATH/*/INSTALLATION_COMPLETE, "*/.local-browsers/*", ~/.cache/ms-playwright/*/*]
    packages: [chromium, google-chrome-*]
easyocr-models:
  when: [easyocr]
  why: downloads its models on first use
  data:
    variable: EASYOCR_MODULE_PATH
    fetch: python -c 'import easyocr, sys; easyocr.Reader(sys.argv[1:], gpu=False)' en
    found_at: [$EASYOCR_MODULE_PATH/model/*, $MODULE_PATH/model/*, ~/.EasyOCR/model/*]
stanza-models:
  when: [stanza]
  why: downloads its models on first use
  data:
    variable: STANZA_RESOURCES_DIR
    fetch: python -c 'import stanza, sys; stanza.download(sys.argv[1])' en
    found_at: [$STANZA_RESOURCES_DIR/*/*, ~/stanza_resources/*/*]
rembg-models:
  when: [rembg]
  why: downloads its models on first use
  data:
    variable: U2NET_HOME
    fetch: python -c 'import rembg; rembg.new_session()'
    found_at: [$U2NET_HOME/*.onnx, ~/.u2net/*.onnx]
sentence-transformers-models:
  when: [sentence-transformers]
  why: downloads its model on first use
  data:
    model: sentence-transformers/all-MiniLM-L6-v2
    found_at: [/hub-models/*/locked.json, "*/models--*/snapshots/*/config.json", "*/1_Pooling/config.json"]
faster-whisper-models:
  when: [faster-whisper]
  why: downloads its model on first use
  data:
    model: Systran/faster-whisper-small
    found_at: [/hub-models/*/locked.json, "*/*whisper*/model.bin"]
unidic-dictionary:
  when: [unidic]
  why: needs its dictionary, which is downloaded separately
  data: {fetch: python -m unidic download latest, found_at: ["*/unidic/dicdir/sys.dic"]}

torch-compile:
  when: [torch>=2]
  programs: {g++: g++}
  why: "`torch.compile` and Triton compile code at run time"
  use: compile
deepspeed:
  when: [deepspeed]
  programs: {g++: g++, nvcc: "conda::cuda-nvcc"}
  why: compiles its operations on first use
  use: compile
  only_for_gpus: true
nccl:
  when: [nccl, libnccl2, nvidia-nccl-cu11, nvidia-nccl-cu12, nvidia-nccl-cu13]
  opens: {libibverbs.so.1: ibverbs-providers}
  why: without it, NCCL falls back to TCP on InfiniBand, and says so only in an INFO line
  use: rdma
  only_for_gpus: true

numba-cache:
  when: [numba]
  caches: {NUMBA_CACHE_DIR: .cache/numba}
  why: fails when it first caches a function
triton-cache:
  when: [triton, pytorch-triton]
  caches: {TRITON_CACHE_DIR: .triton/cache}
  why: fails when it first compiles a kernel
torch-cache:
  when: [torch]
  caches: {TORCH_HOME: .cache/torch, TORCH_EXTENSIONS_DIR: .cache/torch_extensions}
  why: can't download weights or build extensions
  optional: true
matplotlib-cache:
  when: [matplotlib]
  caches: {MPLCONFIGDIR: .config/matplotlib}
  why: rebuilds its font list at every start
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
  why: fails when it first compiles a kernel
