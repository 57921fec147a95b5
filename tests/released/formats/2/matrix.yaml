# Its base and packages are stand-ins, all in vendor/, so that it builds when no mirror has anything of today's.
environments:
  parent:
    base: oci:base
    python: 3.12
    conda_cli: false
    bytecode: false
    conda: [commands]
    env: {GREETING: hello}
  kept:
    extends: parent:py3.12-cpu
    pip: [deflated]
    files: {/etc/motd: {text: hello}}
