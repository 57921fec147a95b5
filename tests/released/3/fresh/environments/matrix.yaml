environments:
  tiny:
    python: 3.12
    conda_cli: false
    pip: [six]
