# Its base and packages are stand-ins, all in vendor/, so that it builds when no mirror has anything of today's.
environments:
  kept:
    base: registry.example.com/base:1
    python: 3.12
    conda_cli: false
    bytecode: false
    conda: [notes]
    pip: [addon]
    env: {GREETING: hello}
    files: {/etc/motd: {text: hello}}
