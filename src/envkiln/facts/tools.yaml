# Helper programs, each with the conda-forge package that has it. `scripts/pin_tools.py` pins them.
bwrap: bubblewrap>=0.11
crane: crane>=0.21
cosign: cosign>=3
mksquashfs: squashfs-tools>=4.7
apptainer: apptainer>=1.4 # only to test with
