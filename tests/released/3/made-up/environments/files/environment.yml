channels: [conda-forge]
dependencies:
  - commands
  - pip: [deflated]
