# Machine images, each with some cells of matrix.yaml loaded. docs/integrations/machine-images.md has every key.
defaults:
  os: ubuntu-24.04
  aws:
    regions: [us-east-1, us-west-2] # built in the first, and copied to the others
    ssm_prefix: /envkiln
  # govcloud: {profile: govcloud, regions: [us-gov-west-1, us-gov-east-1]}
  # google: {project: my-project, zone: us-central1-a}
  # qemu: {source: "https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img"}

machines:
  cpu:
    cells: ["train:pytorch2.10-py3.12-cpu"]
  gpu:
    driver: 580
    cells: ["train:pytorch2.10-py3.12-cpu", "train:pytorch2.10-py3.13-cuda12.9"]
