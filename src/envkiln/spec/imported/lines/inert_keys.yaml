# Globs of the keys that can't change which packages an image gets, by the tool that owns them. Any other key that a
# reader doesn't use gets a note. The table of a tool that is not listed here gets one only if it lists dependencies.
pyproject:
  [build-system, project.name, project.version, project.description, project.readme, project.license*, project.authors,
   project.maintainers, project.keywords, project.classifiers, project.urls, project.*scripts, project.entry-points,
   project.import-name*, project.dynamic]
conda: []
conda-lock: [platforms]
flit: [module, sdist, external-data]
hatch: [build, version, metadata, publish]
pdm: [build, version, scripts, distribution, source.name, source.verify_ssl]
pixi:
  [$schema, package, tool, tasks, "*.tasks", "*system-requirements.*", "*pypi-options.no-build-isolation", "*.name", "*.version",
   "*.description", "*.authors", "*.license", "*.license-file", "*.readme", "*.homepage", "*.repository", "*.documentation",
   "*.requires-pixi", "*.preview", "*.build-variants*", "*.audit", workspace.target, project.target]
poetry:
  [name, version, description, readme, license, authors, maintainers, keywords, classifiers, homepage, repository,
   documentation, urls, scripts, plugins, packages, include, exclude, build, package-mode, requires-poetry, group.*.optional]
rye: [managed, scripts, virtual, universal, generate-hashes, lock-with-sources, sources.name, sources.verify-ssl]
setuptools: ["*"]
uv:
  [package, workspace, default-groups, required-version, required-environments, managed, build-backend, add-bounds, cache-*,
   no-cache, link-mode, compile-bytecode, preview*, python-preference, python-downloads, native-tls, system-certs,
   allow-insecure-host, offline, concurrent-*, publish-url, trusted-publishing, no-build-isolation*, reinstall*,
   index.name, index.publish-url, index.authenticate, index.cache-control]
