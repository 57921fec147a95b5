"""A stand-in for Ubuntu: a signed archive of zstd packages, and the files that make an image Canonical's."""

import hashlib
import io
import lzma
import tarfile
from collections import defaultdict
from dataclasses import dataclass, field
from email.parser import HeaderParser
from email.utils import formatdate
from pathlib import Path

import zstandard

from envkiln.base.archives.decompress import decompressed
from envkiln.model.editions import editions
from support.debian import Key
from support.packages import symlink, tar_bytes

SUITES = {"22.04": "jammy", "24.04": "noble"}
_COMPONENTS = ("main", "restricted", "universe", "multiverse")
_ARCHIVES = {"ubuntu": "amd64", "ubuntu-ports": "arm64"}
_EXCLUDES = "path-exclude=/usr/share/man/*\npath-exclude=/usr/share/doc/*\npath-include=/usr/share/doc/*/copyright\n"
STOCK_USER = "ubuntu:x:1000:1000:Ubuntu:/home/ubuntu:/bin/bash\n"


def ubuntu_files(release, key):
    """Its apt sources name a host that doesn't exist, so a build that read them would fail."""
    suite, address = SUITES[release], "http://archive.invalid/ubuntu/"
    keyring = "usr/share/keyrings/ubuntu-archive-keyring.gpg"
    suites, components = [suite, f"{suite}-updates", f"{suite}-security"], " ".join(_COMPONENTS)
    stanza = (
        f"Types: deb\nURIs: {address}\nSuites: {' '.join(suites)}\nComponents: {components}\nSigned-By: /{keyring}\n"
    )
    lines = "".join(f"deb {address} {one} {components}\n" for one in suites)
    names = f'PRETTY_NAME="Ubuntu {release} LTS"\nVERSION_ID="{release}"\nVERSION_CODENAME={suite}\n'
    return {
        "usr/lib/os-release": f"{names}ID=ubuntu\nID_LIKE=debian\n",
        "etc/os-release": symlink("../usr/lib/os-release"),
        "etc/dpkg/dpkg.cfg.d/excludes": _EXCLUDES,
        keyring: key.public,
        **({"etc/apt/sources.list": lines} if suite == "jammy" else {"etc/apt/sources.list.d/ubuntu.sources": stanza}),
    }


def stanza_of(name, version, **fields):
    """An underscore in a field's name stands for a hyphen."""
    fields = {"Package": name, "Version": version, "Architecture": "all", "Description": "made up", **fields}
    return "".join(f"{key.replace('_', '-')}: {value}\n" for key, value in fields.items())


@dataclass
class UbuntuArchive:
    """ubuntu/ and ubuntu-ports/ of one release. Call `publish` after a change."""

    folder: Path
    key: Key
    release: str = "24.04"
    stanzas: dict = field(default_factory=lambda: defaultdict(dict))
    """By pocket and component, and then by name."""

    def add_the_base_system(self):
        for name in editions()[max(editions())].debian[f"ubuntu-{self.release}"].base:
            self.add(name, component="universe" if name == "tini" else "main")

    def add(self, name, version="1", *, pocket="", component="main", files=None, **fields):
        control = stanza_of(name, version, Maintainer="tests <tests@example.invalid>", **fields)
        return self._put(control, tar_bytes({"./control": control}), tar_bytes(files or {}), pocket, component)

    def add_repacked(self, deb):
        """Add one of Debian's packages, compressed as Ubuntu's are."""
        parts, data = {}, io.BytesIO(deb.read_bytes()[8:])
        while header := data.read(60):
            name, size = header[:16].decode().rstrip(" /"), int(header[48:58])
            parts[name.partition(".")[0]] = b"".join(decompressed(io.BytesIO(data.read(size)), name))
            data.read(size % 2)
        with tarfile.open(fileobj=io.BytesIO(parts["control"])) as archive:
            control = archive.extractfile("./control").read().decode()
        self._put(control, parts["control"], parts["data"], "", "main")

    def _put(self, control, control_tar, data_tar, pocket, component):
        members = {"debian-binary": b"2.0\n"}
        members |= {"control.tar.zst": zstandard.compress(control_tar), "data.tar.zst": zstandard.compress(data_tar)}
        deb = b"!<arch>\n" + b"".join(
            b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name.encode(), 0, 0, 0, 100644, len(data))
            + data
            + b"\n" * (len(data) % 2)
            for name, data in members.items()
        )
        fields = HeaderParser().parsestr(control)
        name, source = fields["Package"], (fields["Source"] or fields["Package"]).split()[0]
        file = f"{name}_{fields['Version'].rpartition(':')[2]}_{fields['Architecture']}.deb"
        path = f"pool/{component}/{source[: 4 if source.startswith('lib') else 1]}/{source}/{file}"
        for archive in _ARCHIVES:
            self._write(f"{archive}/{path}", deb)
        place = f"Filename: {path}\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
        self.stanzas[pocket, component][name] = f"{control.rstrip()}\n{place}"
        return path

    def publish(self):
        for archive, architecture in _ARCHIVES.items():
            for pocket in ("", "-updates", "-security"):
                suite, indexes = SUITES[self.release] + pocket, {}
                for component in _COMPONENTS:
                    name = f"{component}/binary-{architecture}/Packages"
                    indexes[name] = "\n".join(self.stanzas[pocket, component].values()).encode()
                    indexes[f"{name}.xz"] = lzma.compress(indexes[name], preset=0)
                    self._write(f"{archive}/dists/{suite}/{name}.xz", indexes[f"{name}.xz"])
                lines = ["Origin: Ubuntu", f"Suite: {suite}", f"Codename: {SUITES[self.release]}"]
                lines += [f"Date: {formatdate(usegmt=True)}", f"Architectures: {architecture}"]
                lines += [f"Components: {' '.join(_COMPONENTS)}", "SHA256:"]
                lines += (f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}" for name, data in indexes.items())
                self._write(f"{archive}/dists/{suite}/InRelease", self.key.clearsign("\n".join(lines)).encode())

    def _write(self, name, data):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
