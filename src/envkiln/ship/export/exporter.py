"""Exports cells: makes each file once, and only if some destination lacks it."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from envkiln.build.status import BuiltImages
from envkiln.judge.gate import Gate
from envkiln.model.release import Release, ReleasedExport, release_so_far, update_release
from envkiln.ship.export.destination import ExportDestination, destination
from envkiln.ship.export.formats import Format, format_named
from envkiln.ship.export.packing.image import ImageToExport
from envkiln.spec.cell import Cell
from envkiln.store.buckets.bucket import Stored


class Exported(NamedTuple):
    entry: ReleasedExport
    sent: bool
    """Whether the file was written. False if the destination already had it."""


def export(
    cells: Sequence[Cell],
    formats: Sequence[str],
    addresses: Sequence[str],
    release: Path,
    *,
    images: BuiltImages,
    gate: Gate,
) -> list[Exported]:
    """Write each built cell in each format to each address, then update the release manifests that list the files."""
    cache, reporter = images.cache, images.reporter
    formats = list(dict.fromkeys(formats))
    places = list(dict.fromkeys(destination(address, formats * len(cells)) for address in addresses))
    built = {cell: images.current(cell) for cell in cells}
    known = list(release_so_far(release).exports)
    results: list[Exported] = []
    with cache.in_use():
        gate(built)
        for place in places:
            place.bucket.require_usable()
            known += place.release().exports
        for cell, image in built.items():
            with ExitStack() as stack:
                source = ImageToExport(cell.name, image, cache, reporter, stack)
                for format_name in formats:
                    done = list(_export_one(source, format_name, places, known, bool(gate.results.of(image))))
                    update_release(release, Release(exports=tuple(result.entry for result in done)))
                    results += done
        # Announce only this run's exports, since another host may have replaced our older files there.
        news = release_so_far(release).model_copy(update={"exports": tuple(result.entry for result in results)})
        for place in places:
            place.announce(news, reporter)
    return results


def _export_one(
    source: ImageToExport,
    format_name: str,
    places: Sequence[ExportDestination],
    known: Sequence[ReleasedExport],
    is_tested: bool,
) -> Iterator[Exported]:
    image, form = source.image, format_named(format_name)
    usual_name = f"{source.name.replace(':', '_')}_{image.architecture}{form.SUFFIX}"
    origin = {"cell": source.name, "platform": image.platform, "format": format_name, "digest": image.digest}
    earlier = {export.sha256: export.size for export in known if export.model_dump(include=set(origin)) == origin}
    if earlier and (right := _sha256_of(source, form)):
        # The manifest may list a file that was made from a damaged layer, so keep only entries with the right hash.
        earlier = {sha256: size for sha256, size in earlier.items() if sha256 == right}
    with source.cache.scratch() as scratch:
        path = scratch / usual_name
        for place in places:
            name = place.file or usual_name
            if earlier and (sha256 := place.bucket.checksum(name) or "") in earlier:
                stored = Stored(place.bucket.location(name), sha256, earlier[sha256], sent=False)
            else:
                if not path.exists():
                    with source.reporter.task(f"write {usual_name}"):
                        form.write(source, path)
                place.require_replaceable(name, path, known)
                stored = place.bucket.upload(path, name, source.reporter)
            entry = ReleasedExport(
                **origin, location=stored.location, sha256=stored.sha256, size=stored.size, tested=is_tested
            )
            yield Exported(entry, stored.sent)


def _sha256_of(source: ImageToExport, form: Format) -> str | None:
    """Return the SHA-256 that the exported file would have, or None if the format can't compute it without writing."""
    if not (chunks := getattr(form, "chunks", None)):
        return None
    digest = hashlib.sha256()
    for chunk in chunks(source):
        digest.update(chunk)
    return digest.hexdigest()
