"""The file for `docker buildx bake`: a target for each cell and platform, and a group for each environment."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from envkiln.ship.render.context import folder_of
from envkiln.spec.cell import Cell

_HEAD = """\
# Written by `envkiln render`. Run `docker buildx bake` in this folder.

# Put before each tag, such as registry.example.org/ml/
variable "PREFIX" {
  default = ""
}
"""


def bake_file(cells: Sequence[Cell]) -> str:
    """A cell's name holds only letters, digits and `._-:`, so HCL finds no template in it."""
    groups = {"default": [_target(cell) for cell in cells]}
    for cell in cells:
        groups.setdefault(_identifier(f"all-{cell.environment}"), []).append(_target(cell))
    blocks = [
        f'group "{name}" {{\n  targets = [\n' + "".join(f'    "{target}",\n' for target in targets) + "  ]\n}\n"
        for name, targets in groups.items()
    ]
    platforms = Counter(cell.name for cell in cells)
    for cell in cells:
        suffix = f"-{cell.platform.architecture}" if platforms[cell.name] > 1 else ""
        settings = {
            "context": ".",
            "dockerfile": f"{folder_of(cell)}/Dockerfile",
            "platforms": [cell.platform.name],
            "tags": [f"${{PREFIX}}{cell.name}{suffix}"],
        }
        body = "".join(f"  {key:10} = {json.dumps(value)}\n" for key, value in settings.items())
        blocks.append(f'target "{_target(cell)}" {{\n{body}}}\n')
    return "\n".join([_HEAD, *blocks])


def _target(cell: Cell) -> str:
    return _identifier(f"{cell.name.replace(':', '-')}-{cell.platform.architecture}")


def _identifier(text: str) -> str:
    return re.sub(r"\.", "_", text)
