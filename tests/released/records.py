"""What each release recorded. Never change a numbered folder: users have such files.

| Project | Is | Checked by |
|---|---|---|
| made-up | Locks of made-up packages, with a vendor folder, caches and a release | Building, and each command's JSON |
| fresh | The `tiny` fixture's matrix, which has no lock | The JSON of commands that run an image |
| real, heavy | Locks of real packages | Building, for as long as the mirrors have them |
| features | Locks that take hours to build | The hash of their recipes |
| shipped | The shipped matrix | The same. From release 2 on, a slow test also builds each cell to its digest |

The folder of a project is that of a user, with the bulky parts in packed.tar.xz. releases/NAME.json is the release
manifest of environments/NAME.yaml. scripts/record_release writes all but the specs.
"""

import json
import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

from support.workspace import Workspace

RELEASES = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())


@dataclass
class Recorded(Workspace):
    """A copy of a recorded project."""

    @classmethod
    def unpacked(cls, folder, to, cache):
        shutil.copytree(folder, to)
        with tarfile.open(folder / "packed.tar.xz") as archive:
            archive.extractall(to, filter="tar")
        return cls(to, cache)

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def use_mirror(self, repository):
        """In place of conda-forge and PyPI."""
        condarc = self.write(
            "condarc", json.dumps({"mirrored_channels": {"conda-forge": [f"{repository.url}/channel"]}})
        )
        self.env |= {"CONDARC": str(condarc), "PIP_INDEX_URL": f"{repository.url}/simple"}

    def locks(self):
        return {path: path.read_bytes() for path in self.path.glob("environments/**/locks/**/*.json")}

    def released_images(self):
        return digests_of(self.read("releases/matrix.json")["images"])


def digests_of(images):
    """With the layers', which show where a difference is."""
    return {
        (image["cell"], image["platform"]): [*(layer["digest"] for layer in image["layers"]), image["digest"]]
        for image in images
    }
