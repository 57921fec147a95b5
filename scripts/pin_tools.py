"""Pins the helper programs of tools/tools.yaml: the named ones, or all."""

import json
import sys

from envkiln.base.platforms import PLATFORMS
from envkiln.lock.conda import CondaSolver, Unsolvable
from envkiln.store.cache import Cache
from envkiln.tools import pins_path, tool_specs

OLDEST_HOST_GLIBC = "2.28"


def main(programs: list[str]) -> None:
    for program in programs or tool_specs():
        for platform in PLATFORMS.values():
            solver = CondaSolver(Cache(), ["conda-forge"], platform, OLDEST_HOST_GLIBC)
            try:
                packages = solver.solve([tool_specs()[program]])
            except Unsolvable:
                print(f"{program}: no build for {platform}; hosts of that kind use their own")
                continue
            lines = (
                package.model_dump(exclude_defaults=True, exclude={"depends", "constrains"}) for package in packages
            )
            pins_path(program, platform).write_text("[\n" + ",\n".join(map(json.dumps, lines)) + "\n]\n")
            print(f"{program}: pinned {len(packages)} packages for {platform}")


if __name__ == "__main__":
    main(sys.argv[1:])
