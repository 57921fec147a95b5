# How the user's `files` and local Python projects are divided into layers. docs/guides/code.md gives the reasons.
own_layers:
  # Each file of at least this size gets its own layer. If there are more such files than `most_large_layers`,
  # neighbouring files share a layer.
  large_bytes: 8000000
  most_large_layers: 16

  # The groups for all other files, lowest layer first. A file joins the first group whose `from_bytes` it reaches,
  # except that a small file with one of `code_suffixes` joins `code`. A group doubles its number of layers until each
  # contains about `layer_bytes`.
  groups:
    data: {from_bytes: 128000, layer_bytes: 16000000, most_layers: 2}
    small data: {from_bytes: 0, layer_bytes: 1000000, most_layers: 2}
    code: {from_bytes: 0, layer_bytes: 100000, most_layers: 16}
  code_suffixes:
    ["", .py, .pyi, .sh, .bash, .yaml, .yml, .toml, .cfg, .conf, .ini, .sql, .html, .css, .js, .ts, .j2, .jinja, .r, .jl]
  # The size of an installed project's code is multiplied by this factor, to allow for its bytecode.
  growth_by_bytecode: 3
  # If the files total less than this size, they all share one layer.
  one_layer_bytes: 100000

  # The limit on the layers of the whole image. Docker's own limit is about 125.
  most_layers: 120

  # Model weights hardly compress, so they get the fast `bulk_level`. gzip stores a block uncompressed if compressing a
  # sample of it leaves more than `stored_above` of the sample's size.
  bulk_level: 1
  stored_above: 0.9

  # Files that match go below the layer of generated files (the "state"), because the loader's cache, conda's activation
  # or the user accounts depend on them.
  read_by_the_state:
    - etc/(passwd|group|shadow|gshadow|ld\.so\.conf.*)
    - (usr/(local/)?)?lib[^/]*/([^/]*-gnu/)?[^/]*\.so[.\d]*
    - usr/local/(cuda[^/]*|nvidia)/.*\.so[.\d]*
  edited_by_the_state: [etc/nsswitch.conf, etc/bash.bashrc]

  # These rules decide which projects can be built once with placeholders for their modules, so that editing a module
  # needs no new build. src/envkiln/spec/stand_ins.py explains how.
  stand_ins:
    build_requirements:
      [setuptools, wheel, setuptools-scm, hatchling, hatch-vcs, editables, flit-core, poetry-core, pdm-backend, uv-build]
    setup_imports: [__future__, setuptools, distutils, ast, codecs, glob, io, os, pathlib, platform, re, sys, typing]
    own_build_code: >-
      (?m)cmdclass|distclass|ext[-_]modules|backend-path|setup_requires|hooks\.custom|custom-hook|poetry\.build|^\s*build\s*=\s*["'{]
    setup_does_more: >-
      \b(write\w*|copy\w*|system|popen|spawn\w*|rename|os\.replace|\w*link(_to)?|__import__)\s*\(|open\(.*["'][wax][bt+]*["']
    read_by_backends: (?i)\..*|setup\.py|.*(licen[cs]e|copying|notice|readme|requirements|version|__about__).*
