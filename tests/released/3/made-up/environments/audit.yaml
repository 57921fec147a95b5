max_layers: 90
max_layer_gb: 5
waivers:
  - id: bad-command
    reason: nothing in the made-up base runs
    expires: 2999-12-31
  - id: gpu-through-ptx
    path: /opt/conda/lib/*
    image: gpu:*cuda12.4
    reason: the first step may be slow
    expires: 2999-12-31
  - id: gpu-unsupported
    reason: long ago
    expires: 2020-01-01
