# The helper programs, each with the conda-forge package that provides it. `scripts/pin_tools.py` pins them.
bwrap: bubblewrap>=0.11
crane: crane>=0.21
cosign: cosign>=3
mksquashfs: squashfs-tools>=4.7
apptainer: apptainer>=1.4 # only to test with
# 1.9.5 is the last version that bundles its builders, so no plugins are downloaded. It is also the last under the MPL.
packer: packer=1.9.5
