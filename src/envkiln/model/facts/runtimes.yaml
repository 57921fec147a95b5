# checks_requirements: whether the runtime can refuse a container because of its NVIDIA_REQUIRE_* variables
# cdi_since_toolkit:   the first version of NVIDIA's container toolkit with which it uses CDI, which ignores them
# cdi_since:           its own first version that uses CDI; before that, `docker run --gpus` calls the old hook
# zstd_since:          its first version that reads zstd layers
# soci_v2_since:       set if it loads images lazily; from this version on, it needs a SOCI index of version 2 for that
docker: {checks_requirements: true, cdi_since_toolkit: 1.18, cdi_since: 29.2, zstd_since: 23}
containerd: {checks_requirements: true, cdi_since_toolkit: 1.18, zstd_since: 1.5}
soci: {checks_requirements: true, cdi_since_toolkit: 1.18, soci_v2_since: "0.10"}
kubernetes: {checks_requirements: true, cdi_since_toolkit: 1.18}
enroot: {checks_requirements: true, zstd_since: 4.0}
gke: {checks_requirements: false}
podman: {checks_requirements: false}
apptainer: {checks_requirements: false}
