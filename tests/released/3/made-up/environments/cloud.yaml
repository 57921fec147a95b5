defaults:
  os: ubuntu-24.04
  registry: registry.example.com/ml
machines:
  hosted:
    cells: ["gpu:*-cuda12.4"]
    driver: {version: 580, from: nvidia, modules: open, fabric_manager: false}
    disk_gb: 50
    apt: [htop]
    filesystems: [nfs]
    monitoring: false
    repositories:
      ours: {address: "https://apt.example.com/ubuntu noble main", key: "https://apt.example.com/key.asc"}
    aws:
      regions: [us-east-1, us-west-2]
      instance_type: m6i.2xlarge
      kms_key: alias/machine-images
      share_with: [111122223333]
      tags: {team: vision}
      ssm_prefix: /envkiln
      packer: {temporary_security_group_source_cidrs: [203.0.113.0/24]}
    govcloud: {profile: gov, regions: [us-gov-west-1], encrypted: false, public: true}
    google: {project: my-project, zone: us-central1-a, labels: {team: vision}, share_with: ["group:ml@example.com"]}
  on-premises:
    os: debian-12
    cells: [packages]
    clouds: [qemu]
    qemu: {source: files/source.qcow2}
