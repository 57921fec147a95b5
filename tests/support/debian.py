"""A made-up Debian mirror, signed with a key that is made on the spot."""

import base64
import hashlib
import struct
import time
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from envkiln.model.editions import editions
from support.packages import tar_bytes

_RSA, _SHA256 = 1, 8


class Key:
    """As much of OpenPGP (RFC 4880) as apt needs, so that the tests need no gpg and start no agent."""

    def __init__(self):
        self._private = rsa.generate_private_key(65537, 2048)
        numbers = self._private.public_key().public_numbers()
        self._made = struct.pack(">I", int(time.time()) - 60)
        body = b"\x04" + self._made + bytes([_RSA]) + _integer(numbers.n) + _integer(numbers.e)
        packet, name = _packet(6, body), b"mirror <mirror@example.invalid>"
        self._id = hashlib.sha1(packet).digest()[-8:]
        certificate = self._signature(0x13, packet + b"\xb4" + struct.pack(">I", len(name)) + name)
        self.public = packet + _packet(13, name) + certificate

    @property
    def armored(self):
        return _armored("PUBLIC KEY BLOCK", self.public).encode()

    def clearsign(self, text):
        signature = self._signature(0x01, text.replace("\n", "\r\n").encode())
        return f"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{text}\n{_armored('SIGNATURE', signature)}"

    def _signature(self, kind, data):
        hashed = bytes([4, kind, _RSA, _SHA256]) + b"\x00\x06\x05\x02" + self._made
        signed = data + hashed + b"\x04\xff" + struct.pack(">I", len(hashed))
        number = int.from_bytes(self._private.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
        issuer = b"\x00\x0a\x09\x10" + self._id
        return _packet(2, hashed + issuer + hashlib.sha256(signed).digest()[:2] + _integer(number))


def _packet(tag, body):
    return struct.pack(">BH", 0x81 | tag << 2, len(body)) + body


def _integer(number):
    return struct.pack(">H", number.bit_length()) + number.to_bytes((number.bit_length() + 7) // 8)


def _armored(kind, data):
    checksum = 0xB704CE
    for byte in data:
        checksum ^= byte << 16
        for _ in range(8):
            checksum = checksum << 1 ^ (0x1864CFB if checksum & 0x800000 else 0)
    lines = f"{base64.encodebytes(data).decode()}={base64.b64encode(checksum.to_bytes(3)).decode()}"
    return f"-----BEGIN PGP {kind}-----\n\n{lines}\n-----END PGP {kind}-----\n"


@dataclass
class DebianMirror:
    """Indexes of debian/ and debian-security/ for bookworm. Locking reads no package, so there are none."""

    folder: Path
    key: Key
    packages: dict = field(default_factory=dict)
    """Stanzas by name."""
    sources: str = ""

    def __post_init__(self):
        for name in editions()[max(editions())].debian["debian-12"].base:
            self.add(name)
        self.add("base-files", Essential="yes")

    @property
    def release(self):
        return self.folder / "debian/dists/bookworm/InRelease"

    @property
    def index(self):
        return self.release.with_name("main") / "binary-amd64/Packages"

    def add(self, name, version="1", **fields):
        """It replaces any other version, as in Debian's archive."""
        file = f"pool/main/{name[0]}/{name}/{name}_{version}_all.deb"
        fields |= {"Version": version, "Architecture": "all", "Filename": file, "Size": 1, "SHA256": _sha256(file)}
        self.packages[name] = f"Package: {name}\n" + "".join(f"{key}: {value}\n" for key, value in fields.items())
        self.publish()

    def add_source(self, name, version):
        checksums = f"Checksums-Sha256:\n {_sha256(name)} 1 {name}_{version}.orig.tar.gz"
        self.sources += f"Package: {name}\nBinary: {name}\nVersion: {version}-1\nDirectory: pool/main\n{checksums}\n\n"
        self.publish()

    def publish(self):
        self._suite("debian", "bookworm", "\n".join(self.packages.values()), self.sources)
        self._suite("debian", "bookworm-updates", "", "")
        self._suite("debian-security", "bookworm-security", "", "")

    def _suite(self, archive, suite, packages, sources):
        indexes = {"main/binary-amd64/Packages": packages, "main/binary-arm64/Packages": packages}
        indexes["main/source/Sources"] = sources
        lines = [f"Codename: {suite}", f"Date: {formatdate(usegmt=True)}", "Architectures: amd64 arm64"]
        lines += ["Components: main", "SHA256:"]
        lines += (f" {_sha256(text)} {len(text)} {name}" for name, text in indexes.items())
        for name, text in {**indexes, "InRelease": self.key.clearsign("\n".join(lines))}.items():
            (path := self.folder / archive / "dists" / suite / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def deb_bytes(files):
    """A package with nothing but its data."""
    data = tar_bytes(files)
    return b"!<arch>\n" + b"%-48s%-10d`\n" % (b"data.tar", len(data)) + data


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()
