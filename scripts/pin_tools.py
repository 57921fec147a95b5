"""Pins apt and the helper programs in tools/tools.yaml: those named on the command line, or all of them."""

import json
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

from envkiln.base.platforms import PLATFORMS, Platform
from envkiln.lock.conda.solver import CondaSolver, Unsolvable
from envkiln.lock.system.debian import installed_by
from envkiln.lock.system.debian_apt import apt_for
from envkiln.model.lock import DebianFile
from envkiln.store.cache import Cache
from envkiln.tools import pins_path, tool_specs

OLDEST_HOST_GLIBC = "2.28"
APT_SUITE = "bookworm"
APT_PACKAGES = (
    *("apt", "debian-archive-keyring", "dpkg", "gpgv"),
    # apt checks signatures with apt-key, a shell script that calls these.
    *("coreutils", "dash", "diffutils", "grep", "mawk", "sed"),
)
APT_INSTALLER_ONLY = ("adduser", "debianutils")
"""Packages that only installation scripts need. Those scripts never run here, so these are not pinned."""


def main(programs: list[str]) -> None:
    for program in programs or ["apt", *tool_specs()]:
        for platform in PLATFORMS.values():
            if program == "apt":
                pin_apt(platform)
            else:
                pin_conda(program, platform)


def pin_conda(program: str, platform: Platform) -> None:
    solver = CondaSolver(Cache(), ["conda-forge"], platform, OLDEST_HOST_GLIBC)
    try:
        packages = solver.solve([tool_specs()[program]])
    except Unsolvable:
        print(f"{program}: no build for {platform}; such hosts use their own installed copy")
        return
    rows = (package.model_dump(exclude_defaults=True, exclude={"depends", "constrains"}) for package in packages)
    pins_path(program, platform).write_text(f"{one_to_a_line(rows)}\n")
    print(f"{program}: pinned {len(packages)} packages for {platform}")


def pin_apt(platform: Platform) -> None:
    """Pin apt's packages from the main suite only.

    Updates and security fixes disappear from the mirrors much sooner.
    """
    stanza = "Package: {}\nStatus: install ok installed\nVersion: 99\nArchitecture: all\n"
    with apt_for(Cache(), APT_SUITE, platform.architecture, updates=False) as apt:
        apt.set_installed("\n".join(map(stanza.format, APT_INSTALLER_ONLY)))
        debs = installed_by(apt.run("apt-get", "--simulate", "install", *APT_PACKAGES), apt)
    debs.sort(key=lambda deb: deb.name)
    rows = (deb.model_dump(exclude_defaults=True, include=set(DebianFile.model_fields)) for deb in debs)
    date = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    pins_path("apt", platform).write_text(f'{{"date": "{date}", "packages": {one_to_a_line(rows)}}}\n')
    print(f"apt: pinned {len(debs)} packages for {platform}")


def one_to_a_line(rows: Iterable[object]) -> str:
    return "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]"


if __name__ == "__main__":
    main(sys.argv[1:])
