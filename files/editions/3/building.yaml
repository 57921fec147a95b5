# How this edition builds pip requirements from source, and which modules it compiles to bytecode. Earlier editions use
# the defaults in src/envkiln/model/build_rules.py.
building:
  # A build of compiled code can use the `-dev` packages and the build tools that the cell lists under `apt`.
  sees_dev_packages: true

  # A build has no git history, so the lock records the version that the history gave, and these variables pass it to
  # the build. versioneer and the tools that read PKG-INFO have no such variable, so src/envkiln/install/stamping.py
  # writes a file for them.
  version_variables:
    [SETUPTOOLS_SCM_PRETEND_VERSION, PDM_BUILD_SCM_VERSION, POETRY_DYNAMIC_VERSIONING_BYPASS,
     UV_DYNAMIC_VERSIONING_BYPASS, PBR_VERSION]
  takes_versions_from_git: true
  watches_version_lines: true

  # Modules that match get no bytecode. They belong to packages' test suites, and only a test runner imports them. A
  # suite's helper modules are still compiled, because packages such as NumPy import some of them.
  uncompiled: '.*/tests?/(.*/)?(test_[^/]*|[^/]*_test|conftest)\.py'
