# checks_requirements: whether it refuses a container by its NVIDIA_REQUIRE_* variables
# zstd_since:          its first version that reads zstd layers
# lazy_gzip_since:     its first version that can load a layer of several gzip members lazily
docker: {checks_requirements: true, zstd_since: 23}
containerd: {checks_requirements: true, zstd_since: 1.5}
soci: {checks_requirements: true, lazy_gzip_since: 0.14}
kubernetes: {checks_requirements: true}
enroot: {checks_requirements: true, zstd_since: 4.0}
gke: {checks_requirements: false}
podman: {checks_requirements: false}
apptainer: {checks_requirements: false}
