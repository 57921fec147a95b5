# checks_requirements: whether it refuses a container by its NVIDIA_REQUIRE_* variables
# zstd_since:          its first version that reads zstd layers
docker: {checks_requirements: true, zstd_since: 23}
containerd: {checks_requirements: true, zstd_since: 1.5}
kubernetes: {checks_requirements: true}
enroot: {checks_requirements: true, zstd_since: 4.0}
gke: {checks_requirements: false}
podman: {checks_requirements: false}
apptainer: {checks_requirements: false}
