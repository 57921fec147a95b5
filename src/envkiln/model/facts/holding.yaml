# Exceptions to the rule that an old release gets the dependencies of its time. docs/packages.md explains the rule.

# An old copy of these is wrong or unsafe today, so a hold on another package gives way before one of them goes back.
always_new: [certifi, ca-certificates, truststore, pip-system-certs, tzdata, python-tzdata, pytz, astropy-iers-data]

# These get no hold of their own. Names are globs, as PyPI or conda-forge has them.
never_tied:
  # They install and build other packages.
  [pip, wheel, setuptools, uv, conda, "conda-*", python, python-abi,
  # They keep their old interface, and new packages need their additions.
  six, typing-extensions, packaging, attrs, idna]

# A later patch release of Python broke these, which no date shows. Nothing is held back to them.
broken:
  pydantic: {versions: ">=2,<2.7.4", python: ">=3.12.4"}

# Old code uses these without declaring them. Beside a release from `before` that day, each stays `below` that major.
undeclared:
  setuptools: {below: 82, before: 2026-02-08, why: "may import `pkg_resources`, which setuptools 82 dropped"}
