# How this edition builds pip's requirements that are code, and bytecode. Each column is off in the editions before it.
building:
  # Compiled code sees the `-dev` packages and the build tools that the cell lists under `apt`.
  sees_dev_packages: true

  # Code comes without its git history, so the lock holds the version that the history gave. These variables tell it
  # to the build. versioneer and the tools that read PKG-INFO have none, and get a file from install/stamping.py.
  version_variables:
    [SETUPTOOLS_SCM_PRETEND_VERSION, PDM_BUILD_SCM_VERSION, POETRY_DYNAMIC_VERSIONING_BYPASS,
     UV_DYNAMIC_VERSIONING_BYPASS, PBR_VERSION]
  takes_versions_from_git: true
  watches_version_lines: true

  # The modules that get no bytecode: those of packages' test suites, which only a test runner imports. A suite's
  # helpers keep theirs, since packages such as NumPy import some.
  uncompiled: '.*/tests?/(.*/)?(test_[^/]*|[^/]*_test|conftest)\.py'
