# Written by `envkiln render`. Run `docker buildx bake` in this folder.

# Put before each tag, such as registry.example.org/ml/
variable "PREFIX" {
  default = ""
}

group "default" {
  targets = [
    "train-pytorch2_10-py3_12-cpu-amd64",
    "train-tensorflow2_18-py3_12-cpu-amd64",
    "train-jax0_10-py3_12-cpu-amd64",
    "train-pytorch1_11-py3_9-cuda11_3-amd64",
    "train-tensorflow2_6-py3_9-cuda11_3-amd64",
    "train-pytorch2_3-py3_11-cuda11_8-amd64",
    "train-pytorch2_5-py3_11-cuda12_4-amd64",
    "train-pytorch2_10-py3_13-cuda12_9-amd64",
    "train-pytorch2_14-py3_12-cuda13_0-amd64",
  ]
}

group "all-train" {
  targets = [
    "train-pytorch2_10-py3_12-cpu-amd64",
    "train-tensorflow2_18-py3_12-cpu-amd64",
    "train-jax0_10-py3_12-cpu-amd64",
    "train-pytorch1_11-py3_9-cuda11_3-amd64",
    "train-tensorflow2_6-py3_9-cuda11_3-amd64",
    "train-pytorch2_3-py3_11-cuda11_8-amd64",
    "train-pytorch2_5-py3_11-cuda12_4-amd64",
    "train-pytorch2_10-py3_13-cuda12_9-amd64",
    "train-pytorch2_14-py3_12-cuda13_0-amd64",
  ]
}

target "train-pytorch2_10-py3_12-cpu-amd64" {
  context    = "."
  dockerfile = "train/pytorch2.10-py3.12-cpu.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch2.10-py3.12-cpu"]
}

target "train-tensorflow2_18-py3_12-cpu-amd64" {
  context    = "."
  dockerfile = "train/tensorflow2.18-py3.12-cpu.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:tensorflow2.18-py3.12-cpu"]
}

target "train-jax0_10-py3_12-cpu-amd64" {
  context    = "."
  dockerfile = "train/jax0.10-py3.12-cpu.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:jax0.10-py3.12-cpu"]
}

target "train-pytorch1_11-py3_9-cuda11_3-amd64" {
  context    = "."
  dockerfile = "train/pytorch1.11-py3.9-cuda11.3.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch1.11-py3.9-cuda11.3"]
}

target "train-tensorflow2_6-py3_9-cuda11_3-amd64" {
  context    = "."
  dockerfile = "train/tensorflow2.6-py3.9-cuda11.3.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:tensorflow2.6-py3.9-cuda11.3"]
}

target "train-pytorch2_3-py3_11-cuda11_8-amd64" {
  context    = "."
  dockerfile = "train/pytorch2.3-py3.11-cuda11.8.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch2.3-py3.11-cuda11.8"]
}

target "train-pytorch2_5-py3_11-cuda12_4-amd64" {
  context    = "."
  dockerfile = "train/pytorch2.5-py3.11-cuda12.4.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch2.5-py3.11-cuda12.4"]
}

target "train-pytorch2_10-py3_13-cuda12_9-amd64" {
  context    = "."
  dockerfile = "train/pytorch2.10-py3.13-cuda12.9.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch2.10-py3.13-cuda12.9"]
}

target "train-pytorch2_14-py3_12-cuda13_0-amd64" {
  context    = "."
  dockerfile = "train/pytorch2.14-py3.12-cuda13.0.amd64/Dockerfile"
  platforms  = ["linux/amd64"]
  tags       = ["${PREFIX}train:pytorch2.14-py3.12-cuda13.0"]
}
