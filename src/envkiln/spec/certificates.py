"""Reads the files that `certificates` names. It keeps only the certificates, and drops any text around them."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from envkiln.base.errors import InputError, map_all, shown
from envkiln.base.formatting import and_more
from envkiln.base.limits import read_at_most
from envkiln.base.x509 import Certificate, certificates_in, is_private_key, pem_blocks
from envkiln.spec.language.document import Text

LARGEST_MB = 5
_LABELS = ("CERTIFICATE", "X509 CERTIFICATE", "PKCS7")
_WHICH_FILE = "name the authority's certificate, as PEM (`-----BEGIN CERTIFICATE-----`), DER or PKCS #7"
_NO_KEYS = "an image needs no key to trust a server, so name a file that has only the authority's certificate"


class CertificateFile(NamedTuple):
    named: Text
    certificates: tuple[Certificate, ...]


class _Unusable(Exception):
    def __init__(self, line: int | None, problem: str, hint: str) -> None:
        self.line, self.problem, self.hint = line, problem, hint


def read_certificates(names: Sequence[Text]) -> tuple[CertificateFile, ...]:
    return tuple(map_all(_read, names))


def certificate_warnings(files: Sequence[CertificateFile]) -> Iterator[str]:
    """Yield warnings about expired certificates and files without a CA certificate.

    The image still includes them, so that its contents don't depend on the date.
    """
    now = datetime.now(UTC)
    for named, certificates in files:
        path = shown(named.as_path())
        if expired := [one for one in certificates if one.expires < now]:
            which = f"{expired[0].name!r} expired on {expired[0].expires:%Y-%m-%d}{and_more(expired)}"
            yield f"in {path}, {which}; programs will refuse the servers that depend on it"
        if not any(one.is_an_anchor for one in certificates):
            yield f"{path} has a server's own certificate, and most programs need that of the authority that signed it"


def _read(named: Text) -> CertificateFile:
    path = named.as_path()
    try:
        if not path.is_file():
            raise _Unusable(None, "is not a file", "list each certificate file separately")
        return CertificateFile(named, _parsed(read_at_most(path, LARGEST_MB)))
    except OSError as error:
        raise InputError(f"can't read {shown(path)}: {error.strerror}", hint=_WHICH_FILE, origin=named.origin) from None
    except _Unusable as error:
        place = f"{shown(path)}:{error.line}" if error.line else shown(path)
        raise InputError(f"{place} {error.problem}", hint=error.hint, origin=named.origin) from None


@lru_cache(maxsize=32)
def _parsed(data: bytes) -> tuple[Certificate, ...]:
    """Parse the certificates in a file's bytes. The result is cached, because many cells name the same file."""
    blocks = list(pem_blocks(data.decode(json.detect_encoding(data), errors="replace")))
    for block in (block for block in blocks if "PRIVATE KEY" in block.label):
        raise _Unusable(block.line, "is a private key, and not a certificate", _NO_KEYS)
    found = [] if blocks else certificates_in(data)
    for label, line, der in blocks:
        if label == "TRUSTED CERTIFICATE":
            hint = "to trust it for every purpose, convert it with `openssl x509 -in FILE -out NEW`"
            raise _Unusable(line, "has OpenSSL-specific trust settings, which other programs can't read", hint)
        if label in _LABELS:
            if not (held := certificates_in(der)):
                raise _Unusable(line, "is a damaged certificate", "copy it again, from its BEGIN to its END line")
            found += held
    if not found and is_private_key(data):
        raise _Unusable(None, "contains a private key, and is not a certificate", _NO_KEYS)
    if not found:
        raise _Unusable(blocks[0].line if blocks else None, "contains no certificate", _WHICH_FILE)
    return tuple(found)
