"""Reads and writes what is kept in git: each edition's locks and digests, and the packages that the locks name."""

import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path

from released.records import RELEASES

_HERE = Path(__file__).parent
_VENDOR = _HERE / "vendor.tar.xz"


@dataclass(frozen=True)
class Record:
    edition: int

    @property
    def folder(self):
        return _HERE / "editions" / str(self.edition)

    @property
    def exists(self):
        return (self.folder / "digests.json").exists()

    @property
    def is_released(self):
        return any(release.name == str(self.edition) for release in RELEASES)

    def images(self):
        """Return the images of each matrix, in the form of `build --json`."""
        return json.loads((self.folder / "digests.json").read_text())

    def locks(self):
        """Return each lock's bytes by its path in the project."""
        return dict(_files_in(self.folder / "locks.tar.xz"))

    def write(self, locks, images):
        self.folder.mkdir(parents=True, exist_ok=True)
        _pack(self.folder / "locks.tar.xz", locks)
        kept = {matrix: [*map(_digests_of, built)] for matrix, built in images.items()}
        text = json.dumps(kept, indent=1)
        # With one layer to a line, a diff shows which layers a new recording changed.
        text = text.replace('{\n     "digest"', '{"digest"').replace('\n     "holds"', ' "holds"')
        (self.folder / "digests.json").write_text(text.replace('"\n    }', '"}') + "\n")


def records():
    return [Record(int(path.parent.name)) for path in sorted(_HERE.glob("editions/*/digests.json"))]


def unpack_vendor(to):
    (to / "inputs").mkdir(parents=True)
    for name, data in _files_in(_VENDOR):
        (to / name).write_bytes(data)
    return to


def update_vendor(inputs):
    """Keep exactly the files that a recorded lock names. A file is named by its hash, so none is ever changed."""
    old = dict(_files_in(_VENDOR)) if _VENDOR.exists() else {}
    files = old | {f"inputs/{sha256}": data for sha256, data in inputs.items()}
    locks = b"".join(lock for record in records() for lock in record.locks().values())
    needed = {name: data for name, data in files.items() if name.removeprefix("inputs/").encode() in locks}
    if needed.keys() != old.keys():
        _pack(_VENDOR, needed)


def _digests_of(image):
    layers = [{"digest": layer["digest"], "holds": layer["holds"]} for layer in image["layers"]]
    return {key: image[key] for key in ("cell", "platform", "digest")} | {"layers": layers}


def _files_in(path):
    with tarfile.open(path) as archive:
        for member in archive:
            yield member.name, archive.extractfile(member).read()


def _pack(path, files):
    """The smallest files come first, so that the padding of large ones doesn't push them out of xz's window."""
    with tarfile.open(path, "w:xz") as archive:
        for name, data in sorted(files.items(), key=lambda item: (len(item[1]), item[0])):
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
