"""Reads X.509 certificates, with a lenient parser because real authorities break rules that OpenSSL doesn't enforce."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

_BEGIN = re.compile(r"-----BEGIN ([^\r\n-]+)-----")
_END = re.compile(r"-END ([A-Z0-9 ]+)-")
_NOT_DER = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, OSError)
"""The exceptions that the parser and OpenSSL raise for bytes that aren't the expected DER structure."""


class PemBlock(NamedTuple):
    label: str
    line: int
    der: bytes
    """The decoded contents, or empty if the block is damaged."""


@dataclass(frozen=True, order=True)
class Certificate:
    der: bytes = field(repr=False)
    subject_hash: str
    """The file name under which OpenSSL looks for the certificate in a folder."""
    name: str = field(compare=False)
    expires: datetime = field(compare=False)
    is_an_anchor: bool = field(compare=False)
    """Whether the certificate is an authority's or is self-signed, and so can be used to verify a chain."""


def content_hash(certificates: Iterable[Certificate]) -> str:
    return hashlib.sha256(b"".join(sorted({one.der for one in certificates}))).hexdigest()


def pem_of(der: bytes) -> bytes:
    text = base64.b64encode(der)
    lines = (text[start : start + 64] for start in range(0, len(text), 64))
    return b"\n".join([b"-----BEGIN CERTIFICATE-----", *lines, b"-----END CERTIFICATE-----", b""])


def pem_blocks(text: str) -> Iterator[PemBlock]:
    """Yield the PEM blocks in a text, including damaged ones, with their line numbers.

    The library's reader is not used because it gives no line numbers, and silently skips a truncated or indented block.
    """
    parts = _BEGIN.split(text)
    line = 1 + parts[0].count("\n")
    yield from _without_a_start(parts[0], line)
    for label, rest in zip(parts[1::2], parts[2::2], strict=True):
        body, has_end, after = rest.partition(f"-----END {label}-----")
        der = b""
        with suppress(ValueError):
            der = base64.b64decode("".join(body.split()), validate=True) if has_end else b""
        yield PemBlock(label, line, der)
        line += rest.count("\n")
        yield from _without_a_start(after, line)


def _without_a_start(between: str, last_line: int) -> Iterator[PemBlock]:
    """Yield a damaged block if the text has an END line without a BEGIN line. It would otherwise pass as a comment."""
    if end := _END.search(between):
        yield PemBlock(end[1], last_line - between.count("\n", end.start()), b"")


def certificates_in(der: bytes) -> list[Certificate]:
    """Return the certificates in DER data, which is one certificate or a PKCS #7 list. Return [] for other data."""
    from asn1crypto import cms, x509  # slow to import

    with suppress(*_NOT_DER):
        return [_described(x509.Certificate.load(der, strict=True))]
    with suppress(*_NOT_DER):
        return [_described(one.chosen) for one in cms.ContentInfo.load(der, strict=True)["content"]["certificates"]]
    return []


def is_private_key(der: bytes) -> bool:
    """Return whether DER data is a private key, or a PKCS #12 file, which normally contains one."""
    from asn1crypto import keys, pkcs12  # slow to import

    for kind in (keys.PrivateKeyInfo, keys.EncryptedPrivateKeyInfo, keys.RSAPrivateKey, keys.ECPrivateKey, pkcs12.Pfx):
        with suppress(*_NOT_DER):
            return bool(kind.load(der, strict=True).native)
    return False


def _described(parsed: Any) -> Certificate:
    import ssl  # slow to import

    der, subject = bytes(parsed.dump()), parsed.subject
    # Let OpenSSL check it: the parser reads only some fields, and damage in another would break the whole bundle.
    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=der)
    is_an_anchor = subject.dump() == parsed.issuer.dump() or bool(parsed.ca)
    name = subject.native.get("common_name") or subject.human_friendly
    return Certificate(der, _subject_hash(subject), str(name), parsed.not_valid_after, is_an_anchor)


def _subject_hash(name: Any) -> str:
    """Return OpenSSL's hash of a subject name, whose parts it converts to UTF-8, lower case and single spaces."""
    from asn1crypto import core, parser

    def canonical(attribute: Any) -> bytes:
        value = core.load(attribute["value"].dump())
        if isinstance(value, core.AbstractString) and not isinstance(value, core.NumericString):
            text = value.contents.decode("latin-1") if isinstance(value, core.TeletexString) else value.native
            value = core.UTF8String(b" ".join(text.encode().split()).lower().decode())
        return bytes(parser.emit(0, 1, core.Sequence.tag, attribute["type"].dump() + value.dump()))

    parts = (parser.emit(0, 1, core.Set.tag, b"".join(sorted(map(canonical, part)))) for part in name.chosen)
    return hashlib.sha1(b"".join(parts), usedforsecurity=False).digest()[3::-1].hex()
