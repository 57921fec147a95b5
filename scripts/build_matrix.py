"""Checks the locks, builds and tests each cell, and publishes the cells if all pass. It is meant for CI.

This script calls `envkiln ci`, which has more options. Here one `--to` takes several registries. Without `--to`, the
gate is left to a later `envkiln publish`, which may have options of its own.
"""

import argparse
import os
import sys


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELL", help="names or globs; all by default")
    parser.add_argument("-f", "--file", default="environments/matrix.yaml", help="the matrix")
    parser.add_argument("--changed-since", metavar="RELEASE", help="only cells that differ from this release manifest")
    parser.add_argument("--to", nargs="+", action="extend", default=[], metavar="REGISTRY/PREFIX", help="publish there")
    parser.add_argument("--version", help="also set the release tag CELL-VERSION")
    parser.add_argument("--sign", metavar="KEY", help="sign with this cosign key")
    parser.add_argument("--no-moving-tag", action="store_true", help="for a registry whose tags are immutable")
    parser.add_argument("--dry-run", action="store_true", help="only show what would be uploaded")
    return parser.parse_args()


def words_for_ci(cells: list[str], to: list[str], **options: str | bool | None) -> list[str]:
    words = [f"--to={address}" for address in to] or ["--no-gate"]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        words += [f"{flag}={value}"] if isinstance(value, str) else [flag] if value else []
    return [*words, "--", *cells]


if __name__ == "__main__":
    os.execv(sys.executable, [sys.executable, "-m", "envkiln", "ci", *words_for_ci(**vars(parse_arguments()))])
