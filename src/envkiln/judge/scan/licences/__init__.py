"""Each package's licence, as an SPDX expression."""
