"""Keeps each layer's scan, and each image's findings, in the cache.

Keys hold a hash of the code that made the entry, so a new release never reads an old one's results.
"""

import gzip
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from envkiln.archives.entry import BadArchive
from envkiln.audit.fatbin import Kernels
from envkiln.audit.findings import Audit, Finding
from envkiln.audit.subject import Layer, Subject
from envkiln.cache.store import Cache
from envkiln.errors import EnvkilnError, Stopped
from envkiln.hashing import fingerprint
from envkiln.progress import Advance, Reporter

if TYPE_CHECKING:
    from envkiln.audit.scan import Scan

_HERE = Path(__file__).parent
_SCANNER = ("scan.py", "contents.py", "binary.py", "elf.py", "fatbin.py")
_MOST_THREADS = 4
"""Each may hold 130 MB of a large library."""


def stored(subject: Subject, cache: Cache) -> Audit | None:
    if not (path := cache.find("audits", image_key(subject))):
        return None
    saved = json.loads(path.read_bytes())
    findings = tuple(Finding(**each | {"others": tuple(each["others"])}) for each in saved["findings"])
    kernels = {
        path: Kernels(tuple(each["code_targets"]), tuple(each["ptx_targets"]), each["has_functions"])
        for path, each in saved["kernels"].items()
    }
    return Audit(findings, kernels, saved["cuda"])


def examined(subject: Subject, cache: Cache, reporter: Reporter) -> Audit:
    def examine(to: Path) -> None:
        from envkiln.audit import rules, view

        audit = rules.examine(view.View(subject, [_load(_scanned(layer, cache)) for layer in subject.layers]))
        to.write_text(json.dumps(asdict(audit)))

    # Of an image that only a shared cache describes, there are no layers to read.
    if not all(os.path.exists(layer.span.file) for layer in subject.layers) and (audit := stored(subject, cache)):
        return audit
    with cache.in_use():
        _read_layers([layer for layer in subject.layers if not _is_known(layer, cache)], cache, reporter)
        cache.ensure("audits", image_key(subject), examine)
        audit = stored(subject, cache)
    assert audit
    return audit


def _read_layers(layers: list[Layer], cache: Cache, reporter: Reporter) -> None:
    if not layers:
        return
    pool, is_stopped = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)), False
    with reporter.task(f"read {len(layers)} layers", sum(layer.span.size for layer in layers)) as advance:

        def advance_or_stop(size: int) -> None:
            if is_stopped:
                raise Stopped
            advance(size)

        try:
            largest_first = sorted(layers, key=lambda layer: -layer.span.size)
            list(pool.map(lambda layer: _read(layer, cache, advance_or_stop), largest_first))
        finally:
            is_stopped = True
            pool.shutdown(cancel_futures=True)


def _read(layer: Layer, cache: Cache, advance: Advance) -> None:
    from envkiln.audit.scan import verify_layer

    try:
        was_scanned = cache.find("audits", _scan_key(layer))
        _scanned(layer, cache, advance)
        if was_scanned or layer.digest:
            verify_layer(layer)
    except BadArchive as error:
        hint = "build, pull or copy the image again"
        raise EnvkilnError(f"the layer {layer.digest or layer.diff_id} {error}", hint=hint) from None
    cache.ensure("audits", _intact_key(layer, cache), Path.touch)


def _is_known(layer: Layer, cache: Cache) -> bool:
    """Whether this very file was read and found whole. Another with the same digest may be damaged."""
    return bool(cache.find("audits", _intact_key(layer, cache)) and cache.find("audits", _scan_key(layer)))


def _scanned(layer: Layer, cache: Cache, advance: Advance = lambda _: None) -> Path:
    def scan(to: Path) -> None:
        from envkiln.audit.scan import SCANS, scan_layer

        to.write_bytes(gzip.compress(SCANS.dump_json(scan_layer(layer, advance), exclude_defaults=True), 1))

    return cache.ensure("audits", _scan_key(layer), scan)


def _load(path: Path) -> "Scan":
    from envkiln.audit.scan import SCANS

    return SCANS.validate_json(gzip.decompress(path.read_bytes()))


def image_key(subject: Subject) -> str:
    layers = [layer.diff_id for layer in subject.layers]
    code = _code("**/*.py", "../facts/audit.yaml")
    return f"image-{fingerprint(code, subject.architecture, subject.env, subject.command, layers)}"


def _scan_key(layer: Layer) -> str:
    return f"layer-{fingerprint(_code(*_SCANNER), layer.diff_id)}"


def _intact_key(layer: Layer, cache: Cache) -> str:
    status = os.stat(layer.span.file)
    # The cache dates its own files by their last use.
    changed = 0 if Path(str(layer.span.file)).is_relative_to(cache.path) else status.st_mtime_ns
    stamp = status.st_dev, status.st_ino, status.st_size, changed
    return f"intact-{fingerprint(layer.diff_id, layer.digest, layer.span.offset, stamp)}"


@cache
def _code(*globs: str) -> str:
    files = sorted(path for glob in globs for path in _HERE.glob(glob))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
