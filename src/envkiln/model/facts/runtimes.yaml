# checks_requirements: whether it can refuse a container by its NVIDIA_REQUIRE_* variables
# cdi_since_toolkit:   from this release of NVIDIA's container toolkit on it uses CDI, which reads none of them
# cdi_since:           its own first version that does so; before it, `docker run --gpus` calls the toolkit's old hook
# zstd_since:          its first version that reads zstd layers
# soci_v2_since:       it loads images lazily, and from this version on only by a SOCI index of version 2
docker: {checks_requirements: true, cdi_since_toolkit: 1.18, cdi_since: 29.2, zstd_since: 23}
containerd: {checks_requirements: true, cdi_since_toolkit: 1.18, zstd_since: 1.5}
soci: {checks_requirements: true, cdi_since_toolkit: 1.18, soci_v2_since: "0.10"}
kubernetes: {checks_requirements: true, cdi_since_toolkit: 1.18}
enroot: {checks_requirements: true, zstd_since: 4.0}
gke: {checks_requirements: false}
podman: {checks_requirements: false}
apptainer: {checks_requirements: false}
