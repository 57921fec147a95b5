"""Builds a copy of the golden project through the command line."""

import os
import shutil
from pathlib import Path

from released.golden.made_up.own_files import own_files
from support.workspace import Workspace

_PROJECT = Path(__file__).with_name("project")


class Golden(Workspace):
    @classmethod
    def copied(cls, folder, locks=None, **variables):
        """Make a copy with an empty cache of its own."""
        shutil.copytree(_PROJECT, folder / "project")
        golden = cls(folder / "project", folder / "cache", {name: str(value) for name, value in variables.items()})
        for name, data in (own_files() | (locks or {})).items():
            golden.write(name, data)
        return golden

    @property
    def matrices(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("matrix.yaml"))

    def variables(self, env=None):
        """Leave out the user's own settings for envkiln, since a shared cache would spare the build its work."""
        own = {name: value for name, value in os.environ.items() if not name.startswith("ENVKILN_")}
        return own | {"ENVKILN_CACHE": str(self.cache), **self.env, **(env or {})}

    def locks(self):
        top = self.matrix.parent
        return {str(path.relative_to(top)): path.read_bytes() for path in top.glob("**/locks/**/*.json")}

    def build(self, matrix, vendor, cells=()):
        return self.json("build", "--frozen", "--offline", "--vendor", vendor, "--file", matrix, *cells)

    def rebuild(self, record, vendor):
        """Build only the recorded cells, since the project may have gained others after that edition."""
        cells = {matrix: [image["cell"] for image in images] for matrix, images in record.images().items()}
        return {matrix: self.build(matrix, vendor, names) for matrix, names in cells.items()}


def differences(recorded, built):
    """Say in which layers the images differ. Both arguments hold the images of each matrix."""
    then, now = ({image["cell"]: image for some in images.values() for image in some} for images in (recorded, built))
    lines = [f"{cell} was not built" for cell in then if cell not in now]
    for old, new in ((then[cell], now[cell]) for cell in then if cell in now):
        lost, gained = _only_in(old, new), _only_in(new, old)
        if lost or gained:
            lines.append(f"{old['cell']} lost the layers {lost} and gained {gained}")
        elif old["digest"] != new["digest"]:
            lines.append(f"{old['cell']} has the same layers, but another order or configuration")
    return lines


def _only_in(image, other):
    digests = {layer["digest"] for layer in other["layers"]}
    return [layer["holds"] for layer in image["layers"] if layer["digest"] not in digests]
