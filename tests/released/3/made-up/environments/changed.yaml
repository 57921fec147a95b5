# `packages` with one more file, for `diff`.
environments:
  packages:
    base: oci:base
    python: 3.12
    conda_cli: false
    bytecode: false
    conda: [relocated, commands]
    pip: [-r files/requirements.txt]
    files: {/etc/motd: {text: hello}}
