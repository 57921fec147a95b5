# When a cell pins an old version of a package, related packages are held back to versions from the same period. This
# file lists the exceptions. docs/concepts/packages.md explains the rule.

# Old versions of these packages are wrong or unsafe today. If holding another package back would downgrade one of them,
# that hold is dropped.
always_new: [certifi, ca-certificates, truststore, pip-system-certs, tzdata, python-tzdata, pytz, astropy-iers-data]

# These packages are never held back on their own account. The names are globs for PyPI or conda-forge names.
never_tied:
  # These install and build other packages.
  [pip, wheel, setuptools, uv, conda, "conda-*", python, python-abi,
  # These stay backward compatible, and new packages need their latest features.
  six, typing-extensions, packaging, attrs, idna]

# A later patch version of Python broke these versions, which their dates don't reveal. Nothing is held back to them.
broken:
  pydantic: {versions: ">=2,<2.7.4", python: ">=3.12.4"}

# Old code imports these packages without declaring them. If a cell has a package version older than `before`, each
# stays below the major version `below`.
undeclared:
  setuptools: {below: 82, before: 2026-02-08, why: "may import `pkg_resources`, which setuptools 82 removed"}
