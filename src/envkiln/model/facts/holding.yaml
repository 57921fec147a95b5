# Exceptions to the rule that an old release gets the dependencies of its time. docs/packages.md explains the rule.

# These are never held back. Names are globs, as PyPI or conda-forge has them.
always_new:
  # An old copy is wrong or unsafe today, whatever code uses it.
  [certifi, ca-certificates, truststore, pip-system-certs, tzdata, python-tzdata, pytz, astropy-iers-data,
  # They install and build other packages.
  pip, wheel, setuptools, uv, conda, "conda-*", python, python-abi,
  # They keep their old interface, and new packages need their additions.
  six, typing-extensions, packaging, attrs, idna]

# Old code uses these without declaring them. A limit holds beside a release from before its day.
undeclared:
  setuptools: {limit: <82, before: 2026-02-08, why: "may import `pkg_resources`, which setuptools 82 dropped"}
