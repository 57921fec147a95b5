import hashlib
import io
import zipfile

import pytest

from envkiln.judge.scan.licences.spdx import PackageLicence
from envkiln.model.lock import PyPIPackage
from envkiln.model.lock_file import write_lock
from support.advisories import conda, deb, lock_with, wheel
from support.debian import deb_bytes
from support.packages import symlink


def declaring(*declared):
    return PackageLicence("conda", "thing", "1", declared)


@pytest.mark.parametrize(
    ("declared", "expression"),
    [
        (["MPL-2.0 and mit"], "MPL-2.0 AND MIT"),
        (["Apache License, Version 2.0"], "Apache-2.0"),
        (["GNU General Public License v3 or later (GPLv3+)"], "GPL-3.0-or-later"),
        (["GPL-3.0-only WITH GCC-exception-3.1"], "GPL-3.0-only WITH GCC-exception-3.1"),
        (["GPL-1+ or Artistic", "Expat", "MIT"], "(GPL-1.0-or-later OR Artistic-1.0-Perl) AND MIT"),
        (["BSD License"], "LicenseRef-BSD-License"),
        (["see (the file"], "LicenseRef-see-the-file"),
        (["MIT AND"], "LicenseRef-MIT-AND"),
        (["()"], "LicenseRef-unknown"),
        ([" "], "LicenseRef-unknown"),
        ([], None),
    ],
)
def test_declarations_become_spdx(declared, expression):
    assert declaring(*declared).expression == expression


@pytest.mark.parametrize(
    ("declared", "denied", "is_denied"),
    [
        ("MIT OR GPL-3.0-only", "GPL-*", False),
        ("MIT AND GPL-3.0-only", "GPL-*", True),
        ("LGPL-3.0-only", "GPL-*", False),
        ("GPL", "GPL-*", True),
        ("GPLv2+", "gpl-2.0-or-later", True),
        ("GPL-3.0-only WITH GCC-exception-3.1", "GPL-3.0-only", True),
        ("NVIDIA Proprietary Software", "proprietary", True),
        ("LicenseRef-cuDNN-Software-License-Agreement", "proprietary", True),
        ("MIT", "proprietary", False),
        ("BSD License", "unknown", True),
        ("public domain", "unknown", False),
    ],
)
def test_what_is_denied(declared, denied, is_denied):
    assert declaring(declared).is_denied([denied]) == is_denied


def test_a_locks_licences_are_read_from_its_packages(folder, repository):
    def served_deb(name, files):
        pin = deb(name, "1", "thing", sha256=hashlib.sha256(data := deb_bytes(files)).hexdigest())
        (path := repository.folder / "debian" / pin.path).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return pin

    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("blas-1.dist-info/METADATA", "Name: blas\nLicense: NVIDIA Proprietary Software\n")
    file = repository.publish("blas", "blas-1-py3-none-any.whl", buffer.getvalue())
    pins = {
        "pypi": [
            PyPIPackage(name="blas", version="1", file=file.name, sha256=hashlib.sha256(buffer.getvalue()).hexdigest()),
            wheel("gone", "1"),
        ],
        "conda": [conda("zlib", "1", license="Zlib")],
        "debian": [
            served_deb("thing", {"usr/share/doc/thing/copyright": "Format: x\n\nFiles: *\nLicense: GPL-2+\n"}),
            served_deb("thing-dev", {"usr/share/doc/thing-dev": symlink("thing")}),
        ],
    }
    write_lock(folder.path / "lock.json", lock_with(**pins))
    folder.env |= repository.as_the_only_mirror() | {"ENVKILN_DEBIAN_MIRROR": f"{repository.url}/debian"}
    rows = folder.json("scan", "lock.json", "--licences")["licences"]
    assert {row["package"]: (row["licence"], row["proprietary"]) for row in rows} == {
        "blas": ("LicenseRef-NVIDIA-Proprietary-Software", True),
        "gone": (None, False),
        "thing": ("GPL-2.0-or-later", False),
        "thing-dev": ("GPL-2.0-or-later", False),
        "zlib": ("Zlib", False),
    }
    folder.write("scan.yaml", "deny: {licences: proprietary}")
    done = folder.envkiln("scan", "lock.json", "--licences", status=1, env={"ENVKILN_OFFLINE": "1"})
    assert "blas has a denied licence" in done.stdout
    assert "the licence of gone was not checked" in done.stdout
