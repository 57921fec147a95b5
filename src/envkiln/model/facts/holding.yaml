# Exceptions to the rule that an old release gets the dependencies of its time. docs/packages.md explains the rule.

# These are never held back. Names are globs, as PyPI or conda-forge has them.
always_new:
  # An old copy is wrong or unsafe today, whatever code uses it.
  [certifi, ca-certificates, truststore, pip-system-certs, tzdata, python-tzdata, pytz, astropy-iers-data,
  # They install and build other packages.
  pip, wheel, setuptools, uv, conda, "conda-*", python, python-abi,
  # They keep their old interface, and new packages need their additions.
  six, typing-extensions, packaging, attrs, idna]

# A later patch release of Python broke these, which no date shows. Nothing is held back to them.
broken:
  pydantic: {versions: ">=2,<2.7.4", python: ">=3.12.4"}

# Old code uses these without declaring them. Beside a release from `before` that day, each stays `below` that major.
undeclared:
  setuptools: {below: 82, before: 2026-02-08, why: "may import `pkg_resources`, which setuptools 82 dropped"}
