# The kinds of node that the images must run on. `envkiln check` judges every cell on each, and
# source builds compile for their GPUs. `except` names the cells that need not run on a node.
nodes:
  v100: {gpu: V100, driver: 580.65.06, runtime: enroot, except: ["*cuda13.*"]}
  # The CUDA 11.8 cell has `jit`, and its Triton needs driver 525.
  t4: {instance: g4dn.xlarge, driver: 470.256.02, except: ["*cuda11.8", "*cuda12.*", "*cuda13.*"]}
  a100: {instance: p4d.24xlarge, driver: 535.183.01, except: ["*cuda13.*"]}
  h100: {instance: a3-highgpu-8g, driver: 580.65.06, runtime: gke}
  cpu: {instance: m6i.4xlarge}
