"""Parses and checks the hashes in pip requirements.

A SHA-256 is stored as its bare digest, and any other hash as ALGORITHM:DIGEST.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from envkiln.base.errors import InputError
from envkiln.spec.language.document import Text

ALGORITHMS = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5", "blake2b", "blake2s", "sha3_256", "sha3_512")
"""The algorithms that envkiln can check. If a file has several hashes, the one that comes first here is used."""

_OPTION = re.compile(r"(?<!\s)\s+--hash[=\s]\s*(\w+):(\w*)")


def stated_hash(algorithm: str, digest: str) -> str:
    return f"{algorithm}:{digest}".lower().removeprefix("sha256:")


def is_valid(stated: str) -> bool:
    algorithm, digest = parts_of(stated)
    digits = 2 * hashlib.new(algorithm).digest_size if algorithm in ALGORITHMS else 0
    return 0 < len(digest) == digits and bool(re.fullmatch("[0-9a-f]*", digest))


def parts_of(stated: str) -> tuple[str, str]:
    algorithm, _, digest = stated.rpartition(":")
    return algorithm or "sha256", digest


def as_options(hashes: Iterable[str]) -> str:
    return "".join(f" --hash={':'.join(parts_of(stated))}" for stated in hashes)


def without_hashes(line: Text) -> Text:
    return Text(_OPTION.sub("", line), line.origin) if "--hash" in line else line


def hashes_in(line: Text) -> tuple[str, ...]:
    """Return the hashes of the line's `--hash` options. The file must have one of them."""
    hashes = tuple(stated_hash(*found) for found in _OPTION.findall(line)) if "--hash" in line else ()
    for stated in (stated for stated in hashes if not is_valid(stated)):
        hint = "write it like --hash=sha256:DIGEST, as `pip hash FILE` prints it"
        raise InputError(f"{':'.join(parts_of(stated))[:150]} is not a hash", hint=hint, origin=line.origin)
    return hashes


def has_one_of(path: Path, hashes: Iterable[str]) -> bool:
    """Return whether a file matches any of the hashes.

    A hash with an unknown algorithm never matches, so the file is refused instead of accepted unchecked.
    """
    stated = set(map(parts_of, hashes))
    for algorithm in {algorithm for algorithm, _ in stated}.intersection(ALGORITHMS):
        with path.open("rb") as file:
            if (algorithm, hashlib.file_digest(file, algorithm).hexdigest()) in stated:
                return True
    return False
