"""The file for `docker buildx bake`: a target for each cell and platform, and a group for each environment."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from envkiln.base.hashing import fingerprint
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
    """Return the text of docker-bake.hcl. Cell names contain only letters, digits and `._-:`, so need no escaping."""
    names = _identifiers(
        {folder_of(cell): f"{cell.name.replace(':', '-')}-{cell.platform.architecture}" for cell in cells}
        | {str(cell.environment): f"all-{cell.environment}" for cell in cells}
    )
    groups = {"default": [names[folder_of(cell)] for cell in cells]}
    for cell in cells:
        groups.setdefault(names[cell.environment], []).append(names[folder_of(cell)])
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
        blocks.append(f'target "{names[folder_of(cell)]}" {{\n{body}}}\n')
    return "\n".join([_HEAD, *blocks])


def _identifiers(names: Mapping[str, str]) -> dict[str, str]:
    """Return the names as unique bake identifiers.

    Bake allows no dot in a name and merges blocks of the same name. So dots become `_`, and clashes get a hash suffix.
    """
    plain = {key: name.replace(".", "_") for key, name in names.items()}
    uses = Counter(plain.values())
    return {key: name if uses[name] == 1 else f"{name}-{fingerprint(key)[:8]}" for key, name in plain.items()}
