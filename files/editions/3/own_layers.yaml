# How the user's `files` and local Python projects are spread over layers. docs/code.md has the reasons.
own_layers:
  # Each file of this size gets a layer. If there are more such files than layers, neighbours share one.
  large_bytes: 8000000
  most_large_layers: 16

  # The other files, lowest first. A file belongs to the first group whose `from_bytes` it has, but a small one with one
  # of these suffixes is code. A group doubles its layers until each holds about `layer_bytes`.
  groups:
    data: {from_bytes: 128000, layer_bytes: 16000000, most_layers: 2}
    small data: {from_bytes: 0, layer_bytes: 1000000, most_layers: 2}
    code: {from_bytes: 0, layer_bytes: 100000, most_layers: 16}
  code_suffixes:
    ["", .py, .pyi, .sh, .bash, .yaml, .yml, .toml, .cfg, .conf, .ini, .sql, .html, .css, .js, .ts, .j2, .jinja, .r, .jl]
  # An installed project's code counts this many times, for its bytecode.
  growth_by_bytecode: 3
  # Files that have less than this in all share one layer.
  one_layer_bytes: 100000

  # The layers of a whole image. Docker stops near 125.
  most_layers: 120

  # Weights hardly compress. A block is stored as it is if a sample of it keeps more than this share of its size.
  bulk_level: 1
  stored_above: 0.9

  # These files lie beneath the generated state, since the loader's cache, activation or the accounts depend on them.
  read_by_the_state:
    - etc/(passwd|group|shadow|gshadow|ld\.so\.conf.*)
    - (usr/(local/)?)?lib[^/]*/([^/]*-gnu/)?[^/]*\.so[.\d]*
    - usr/local/(cuda[^/]*|nvidia)/.*\.so[.\d]*
  edited_by_the_state: [etc/nsswitch.conf, etc/bash.bashrc]

  # Which projects are built once with stand-ins for their modules. spec/stand_ins.py explains.
  stand_ins:
    build_requirements:
      [setuptools, wheel, setuptools-scm, hatchling, hatch-vcs, editables, flit-core, poetry-core, pdm-backend, uv-build]
    setup_imports: [__future__, setuptools, distutils, ast, codecs, glob, io, os, pathlib, platform, re, sys, typing]
    own_build_code: >-
      (?m)cmdclass|distclass|ext[-_]modules|backend-path|setup_requires|hooks\.custom|custom-hook|poetry\.build|^\s*build\s*=\s*["'{]
    setup_does_more: >-
      \b(write\w*|copy\w*|system|popen|spawn\w*|rename|os\.replace|\w*link(_to)?|__import__)\s*\(|open\(.*["'][wax][bt+]*["']
    read_by_backends: (?i)\..*|setup\.py|.*(licen[cs]e|copying|notice|readme|requirements|version|__about__).*
