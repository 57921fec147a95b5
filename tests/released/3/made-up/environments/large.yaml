# `packages` with a layer that is large enough for `publish --lazy`.
environments:
  packages:
    base: oci:base
    python: 3.12
    conda_cli: false
    bytecode: false
    conda: [relocated, commands]
    pip: [-r files/requirements.txt]
    files: {/data/large.bin: ../large.bin}
