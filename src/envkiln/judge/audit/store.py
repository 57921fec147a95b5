"""Caches each layer's scan and each image's findings.

A cache key includes a hash of the code that made the entry, so a new version of envkiln never reads an old version's
results. Results that are stored in a registry use the same names.
"""

import gzip
import hashlib
import json
import os
from collections.abc import Callable, Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from envkiln.base import shipped
from envkiln.base.archives.entry import BadArchive
from envkiln.base.errors import EnvkilnError, Stopped
from envkiln.base.hashing import fingerprint
from envkiln.base.limits import counted_layers
from envkiln.base.log import log
from envkiln.base.once import Once
from envkiln.base.progress import Advance, Reporter
from envkiln.base.threads import side_by_side
from envkiln.image.loan import on_trust, told
from envkiln.image.merged_tree import MergedTree
from envkiln.image.oci import Blob, Image
from envkiln.judge.audit.actionable import is_actionable
from envkiln.judge.audit.evidence.loading import loading_of, unloadable_gpu_code
from envkiln.judge.audit.evidence.network import network_parts
from envkiln.judge.audit.evidence.opened import unopened_libraries
from envkiln.judge.audit.evidence.scan import SCANS, Scan, scan_layer, verify_layer
from envkiln.judge.audit.evidence.scan_passing import PassingScan
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.judge.audit.evidence.view import View
from envkiln.judge.audit.result import Audit
from envkiln.judge.audit.rules import rules
from envkiln.plan.recipes import Recipe, StreamedPackageLayer
from envkiln.spec.needs import Needs
from envkiln.store.cache import Cache

_SCANNER = (
    "judge/audit/evidence/scan*.py",
    "judge/secrets/*.*",
    "model/variable_secrets.py",
    "image/*.py",
    "cuda/*.py",
    "base/archives/*.py",
)
_AUDITOR = (
    *_SCANNER,
    "judge/audit/**/*.py",
    "judge/audit/**/*.yaml",
    "base/*.py",
    "model/*.py",
    "cuda/*.yaml",
    "model/facts/*.yaml",
    "spec/needs.py",
)
_AUDITS = TypeAdapter(Audit)
_CONCURRENT_REQUESTS = 8
_MOST_THREADS = 4
"""The limit on threads that read layers. Each thread may keep 130 MB of a large library in memory."""


def cached_audit(image: Image, cache: Cache, needs: Needs) -> Audit | None:
    """Return the image's cached audit, without the fleet's findings or waivers, or None. This opens no layer."""
    if not (path := cache.intact("audits", _image_key(image, needs))):
        return None
    return _AUDITS.validate_python(json.loads(path.read_bytes()))


def view_of(image: Image, cache: Cache, needs: Needs) -> View:
    return View(image, list(counted_layers(_load(_scanned(layer, cache)) for layer in image.layers)), needs)


def scanned_files(image: Image, cache: Cache, reporter: Reporter) -> MergedTree[ScannedFile]:
    """Return the image's merged files. Read only the layers that no build or audit has scanned yet."""
    _read_new_layers(image, cache, reporter)
    return MergedTree(_load(_scanned(layer, cache)) for layer in image.layers)


def layer_scans(image: Image, cache: Cache, reporter: Reporter, skipping: Container[str]) -> list[Scan]:
    """Return each layer's scan. A layer whose digest is in `skipping` is not read, and gets an empty scan."""
    wanted = tuple(layer for layer in image.layers if layer.digest not in skipping)
    _read_new_layers(replace(image, layers=wanted), cache, reporter)
    return [_load(_scanned(layer, cache)) if layer in wanted else {} for layer in image.layers]


def lazy_view(image: Image, cache: Cache, reporter: Reporter, needs: Needs) -> Callable[[], View]:
    """Return a function that creates the image's `View` on first use.

    That takes seconds for a large image, so the audit and the SBOM share one.
    """

    def make() -> View:
        _read_new_layers(image, cache, reporter)
        return view_of(image, cache, needs)

    return partial(Once().get, "view", make)


def examined(
    image: Image, cache: Cache, reporter: Reporter, needs: Needs, shared_view: Callable[[], View] | None = None
) -> Audit:
    def examine(to: Path) -> None:
        view = shared_view() if shared_view else view_of(image, cache, needs)
        findings = tuple(finding for rule in rules() for finding in rule.findings(view) if is_actionable(view, finding))
        audit = Audit(findings, view.kernels, view.cuda, *unloadable_gpu_code(view), view.glibc, network_parts(view))
        unopened = {one.soname.text: None for one in unopened_libraries(view) if one.severity == "error"}
        audit = replace(audit, unopened=tuple(unopened))
        loading_of.cache_clear()
        unopened_libraries.cache_clear()
        to.write_text(json.dumps(asdict(audit)))

    with cache.in_use():
        if text := told(image.loans, audit_name(image, needs)):
            _read_new_layers(replace(image, layers=tuple(one for one in image.layers if not one.loan)), cache, reporter)
            cache.ensure("audits", _image_key(image, needs), lambda to: to.write_bytes(text))
        else:
            _read_new_layers(image, cache, reporter)
            cache.ensure("audits", _image_key(image, needs), examine)
        audit = cached_audit(image, cache, needs)
    assert audit
    return audit


def _read_new_layers(image: Image, cache: Cache, reporter: Reporter) -> None:
    side_by_side(
        partial(_fetch_stored_scan, cache), [layer for layer in image.layers if layer.loan], _CONCURRENT_REQUESTS
    )
    if not (layers := [layer for layer in image.layers if not _is_known(layer, cache)]):
        return
    pool, is_stopped = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)), False
    with reporter.task(f"read {len(layers)} layers", sum(layer.size for layer in layers)) as advance:

        def advance_or_stop(size: int) -> None:
            if is_stopped:
                raise Stopped
            advance(size)

        try:
            largest_first = sorted(layers, key=lambda layer: -layer.size)
            list(pool.map(lambda layer: _read(layer, cache, advance_or_stop), largest_first))
        finally:
            is_stopped = True
            pool.shutdown(cancel_futures=True)


def _fetch_stored_scan(cache: Cache, layer: Blob) -> None:
    if not cache.intact("audits", _scan_key(layer)) and (scan := told(layer.loans, scan_name(layer))):
        cache.ensure("audits", _scan_key(layer), lambda to: to.write_bytes(scan))


def _read(layer: Blob, cache: Cache, advance: Advance) -> None:
    log.debug("read the layer %s", layer.digest or layer.diff_id)
    layer.here()
    try:
        was_scanned = cache.intact("audits", _scan_key(layer))
        _scanned(layer, cache, advance)
        if was_scanned or layer.digest:
            verify_layer(layer)
    except BadArchive as error:
        # A build verifies a cached layer again only if its date has changed, so touch the damaged file.
        with suppress(OSError):
            os.utime(layer.path)
        hint = "build, pull or copy the image again"
        raise EnvkilnError(f"the layer {layer.digest or layer.diff_id} {error}", hint=hint) from None
    cache.ensure("audits", _intact_key(layer), Path.touch)


def _is_known(layer: Blob, cache: Cache) -> bool:
    """Return whether the layer's scan is cached and this exact file was verified.

    Another copy of the layer may be damaged.
    """
    is_whole = not layer.path.exists() or cache.intact("audits", _intact_key(layer))
    return bool(is_whole and cache.intact("audits", _scan_key(layer)))


def passing_scan(cache: Cache, recipe: Recipe, *, with_packages: bool) -> PassingScan | None:
    """Return an observer that records the audit's facts about each file while a build writes a layer.

    The gate and the audit then need not read the layer again. Return None if the layer needs no scan. Package layers
    are scanned only if `with_packages` is true, since only the audit needs them.
    """
    is_the_users = recipe.ships and not recipe.holds_only_packages
    if not (is_the_users or (with_packages and isinstance(recipe, StreamedPackageLayer))):
        return None

    def store(layer: Blob, scan: Scan) -> None:
        cache.ensure("audits", _scan_key(layer), lambda to: _save(scan, to))
        cache.ensure("audits", _intact_key(layer), Path.touch)

    return PassingScan(store, recipe.holds_only_packages)


def _scanned(layer: Blob, cache: Cache, advance: Advance = lambda _: None) -> Path:
    return cache.ensure("audits", _scan_key(layer), lambda to: _save(scan_layer(layer, advance), to))


def _save(scan: Scan, to: Path) -> None:
    to.write_bytes(gzip.compress(SCANS.dump_json(scan, exclude_defaults=True), 1, mtime=0))


def _load(path: Path) -> Scan:
    return SCANS.validate_json(gzip.decompress(path.read_bytes()))


def audit_name(image: Image, needs: Needs) -> str:
    layers = [layer.diff_id for layer in image.layers]
    # A build argument appears only in the history, so the history must be part of the name.
    described = dict(image.settings), image.config.get("history")
    return f"image-{fingerprint(_code(*_AUDITOR), image.architecture, described, needs.own_hash, layers)}"


def scan_name(layer: Blob) -> str:
    return f"layer-{fingerprint(scanner_version(), layer.diff_id)}"


def scanner_version() -> str:
    return _code(*_SCANNER)


def _image_key(image: Image, needs: Needs) -> str:
    return on_trust(audit_name(image, needs), image.loans)


def _scan_key(layer: Blob) -> str:
    return on_trust(scan_name(layer), layer.loans)


def _intact_key(layer: Blob) -> str:
    status = os.stat(layer.path)
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return f"intact-{fingerprint(layer.diff_id, layer.digest, layer.offset, stamp)}"


@cache
def _code(*globs: str) -> str:
    files = sorted(path for glob in globs for path in shipped.PACKAGE.glob(glob))
    files += sorted(shipped.EDITIONS.glob("*/secrets.yaml"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
