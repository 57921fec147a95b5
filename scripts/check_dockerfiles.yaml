# For scripts/check_dockerfiles.py: twenty public ML Dockerfiles. A model chose them by their repositories, before any was
# tried, leaving out files of over 150 lines. Each is the version that an archive of GitHub gave, so most are not the
# newest, and a commit may be a pull request's. `build_args` has what the project's own build passes for an ARG with no
# default: a parent that stable-baselines3's script has named, and one of MLflow's releases.
abetlen/llama-cpp-python:
  path: docker/cuda_simple/Dockerfile
  commit: 01f66b85e6cc8455ed95dbb1cbb21224c60328d1
ahmetoner/whisper-asr-webservice:
  path: Dockerfile
  commit: 04c932f52ce8d1ad5d5c29d8acdeb858f6a66915
aqlaboratory/openfold:
  path: Dockerfile
  commit: 0463665b935b323f5d0729a75067c14fb82868ce
coqui-ai/TTS:
  path: Dockerfile
  commit: 197264895a6edb0bfa413e61edfef5d44fed01cd
DLR-RM/stable-baselines3:
  path: Dockerfile
  commit: 07bec7f811f201c0877ed0d99f93bcd2ec98b312
  build_args: ["PARENT_IMAGE=mambaorg/micromamba:1.4-kinetic"]
facebookresearch/detectron2:
  path: docker/Dockerfile
  commit: 012c8986baac12c9e7c2f8877a51ff5e97e7fe96
facebookresearch/detr:
  path: Dockerfile
  commit: 70a59831a3da8b4b60772ccf4dad3bd17c738fe4
google-deepmind/alphafold:
  path: docker/Dockerfile
  commit: 0243a9c0cd53b31f0bb6df61bc7c82fc0edc7235
hiyouga/LLaMA-Factory:
  path: docker/docker-cuda/Dockerfile
  commit: 00888a295eb66e1c6f6153f848a7fa615471efed
huggingface/accelerate:
  path: docker/accelerate-gpu/Dockerfile
  commit: 0254da58a9843a7fddbb5c207b813e902436dc17
huggingface/transformers:
  path: docker/transformers-pytorch-gpu/Dockerfile
  commit: 08266e7cb642c9c2e53b1bbd214afb402f4fb241
kserve/kserve:
  path: python/sklearn.Dockerfile
  commit: 00cb4aa66fc6502e485e56cba6ff9020c58dae65
lm-sys/FastChat:
  path: docker/Dockerfile
  commit: 027e35b6d849e13e348693885fa4b84a21a71872
microsoft/LightGBM:
  path: docker/dockerfile-python
  commit: 0ec84109cbc6999bed29e63297110dad90d87a26
mlflow/mlflow:
  path: docker/Dockerfile
  commit: 132a344230ea78cb8cf25ca3003f5a0cb6e2eddb
  build_args: ["VERSION=2.17.2"]
NVlabs/stylegan3:
  path: Dockerfile
  commit: 8fb5177d77556d19bf3ccfa03621aa4cbdf29dc9
open-mmlab/mmdetection:
  path: docker/Dockerfile
  commit: 01a796246d5f3d42d3d1338653e65cfc3e6bd49e
openai/baselines:
  path: Dockerfile
  commit: 0bc655b8c59aee1540ec4df56251b97ea8a40423
tensorflow/models:
  path: research/object_detection/dockerfiles/tf2/Dockerfile
  commit: 2c4fc97fe6c7d5580807a374135709d7842f586b
ultralytics/yolov5:
  path: utils/docker/Dockerfile
  commit: 03b373a1ba685e42587683c8a96293023bb2a1da
