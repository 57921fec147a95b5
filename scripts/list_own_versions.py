"""Lists the Debian packages whose version differs from their source package's. `scan` can't tell that from a lock."""

import re
from collections import defaultdict
from collections.abc import Iterator

import yaml

from envkiln.base.platforms import PLATFORMS
from envkiln.judge.scan.contents.debian import OWN_VERSIONS, without_rebuild
from envkiln.lock.system.debian_apt import apt_for
from envkiln.model.editions import editions, newest_edition
from envkiln.model.ubuntu import is_ubuntu
from envkiln.store.cache import Cache

HEADER = """\
# By source package, the packages whose version is not the source's. `*` stands for all of them.
# scripts/list_own_versions.py writes this file.
"""
MOST_LISTED = 12
"""If more of a source's packages differ, as with cross compilers, all of them are treated as differing."""


def main() -> None:
    differing, agreeing = defaultdict[str, set[str]](set), set()
    for name, version, source, source_version in packages():
        if without_rebuild(version) == source_version:
            agreeing.add(source)
        else:
            differing[source].add(name)
    table = {
        source: sorted(names) if source in agreeing and len(names) <= MOST_LISTED else ["*"]
        for source, names in differing.items()
    }
    OWN_VERSIONS.write_text(HEADER + yaml.safe_dump(table, default_flow_style=None, width=110))


def packages() -> Iterator[tuple[str, str, str, str]]:
    for release in (row for os, row in editions()[newest_edition()].debian.items() if not is_ubuntu(os)):
        for platform in PLATFORMS.values():
            with apt_for(Cache(), release.suite, platform.architecture) as apt:
                listing = apt.run("apt-cache", "dumpavail")
            for stanza in listing.strip().split("\n\n"):
                fields = dict(re.findall(r"^(Package|Version|Source): (.*)", stanza, re.MULTILINE))
                source, _, version = fields.get("Source", fields["Package"]).partition(" ")
                yield fields["Package"], fields["Version"], source, version.strip("()") or fields["Version"]


if __name__ == "__main__":
    main()
