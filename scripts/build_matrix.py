"""For CI: checks the locks, builds and tests each cell, and publishes them if all have passed."""

import argparse
import json
import subprocess
import sys

from envkiln import EnvkilnError
from envkiln.ship.publish.names import parse_registry_prefix, release_tag


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELL", help="names or globs; all by default")
    parser.add_argument("-f", "--file", default="environments/matrix.yaml", help="the matrix")
    parser.add_argument("--changed-since", metavar="RELEASE", help="only cells that differ from this release manifest")
    parser.add_argument("--to", nargs="+", action="extend", default=[], metavar="REGISTRY/PREFIX", help="publish there")
    parser.add_argument("--version", help="also set the release tag CELL-VERSION")
    parser.add_argument("--sign", metavar="KEY", help="sign with this cosign key")
    parser.add_argument("--no-moving-tag", action="store_true", help="for a registry whose tags are immutable")
    parser.add_argument("--dry-run", action="store_true", help="only show what would travel")
    return parser.parse_args()


def given(**options: str | None) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items() if value is not None]


def main(arguments: argparse.Namespace) -> int:
    def envkiln(command: str, *words: str, stdout: int | None = None) -> subprocess.CompletedProcess[bytes]:
        line = [sys.executable, "-m", "envkiln", command, f"--file={arguments.file}", *words]
        return subprocess.run(line, stdout=stdout)

    chosen = [*given(changed_since=arguments.changed_since), "--", *arguments.cells]
    if (listed := envkiln("list", "--json", *chosen, stdout=subprocess.PIPE)).returncode:
        return listed.returncode
    if not (cells := list(dict.fromkeys(load["cell"] for load in json.loads(listed.stdout)))):
        print("no cell has changed", file=sys.stderr)
        return 0

    # A typing error is better found now than after an hour of building.
    destinations = [f"--to={parse_registry_prefix(address)}" for address in arguments.to]
    if arguments.version is not None:
        release_tag(max(cells, key=len), arguments.version)
    if status := envkiln("lock", "--check", *cells).returncode:
        return status

    failed = [
        cell for cell in cells if envkiln("build", "--frozen", cell).returncode or envkiln("test", cell).returncode
    ]
    if failed:
        print(f"failed, so nothing is published: {', '.join(failed)}", file=sys.stderr)
        return 1
    if not destinations:
        return 0
    options = given(version=arguments.version, sign=arguments.sign)
    flags = {"--dry-run": arguments.dry_run, "--no-moving-tag": arguments.no_moving_tag}
    options += [flag for flag, is_given in flags.items() if is_given]
    return envkiln("publish", *destinations, *options, *cells).returncode


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except EnvkilnError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
