"""Exports cells: makes each file once, and only if some destination lacks it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envkiln.buckets import Stored
from envkiln.export.destination import Destination, destination
from envkiln.export.formats import format_named
from envkiln.export.subject import Subject
from envkiln.project import Project
from envkiln.publish.release import DEFAULT_RELEASE, Release, ReleasedExport, release_so_far, update_release
from envkiln.spec.cell import Cell


class Exported(NamedTuple):
    entry: ReleasedExport
    sent: bool
    """False if it was there already."""


def export(
    project: Project,
    cells: Sequence[Cell],
    formats: Sequence[str],
    addresses: Sequence[str],
    release: Path = DEFAULT_RELEASE,
) -> list[Exported]:
    """Put each built cell, in each format, at each address; then the release manifest, which lists them."""
    formats = list(dict.fromkeys(formats))
    places = list(dict.fromkeys(destination(address, formats * len(cells)) for address in addresses))
    images = [(cell.name, project.current_image(cell)) for cell in cells]
    known = list(release_so_far(release).exports)
    results: list[Exported] = []
    with project.cache.in_use(), project.cache.scratch() as scratch:
        for place in places:
            place.bucket.require_usable()
            known += place.release(scratch).exports
        for name, image in images:
            subject = Subject(name, image, project.cache, project.reporter)
            for each in formats:
                done = list(_export_one(subject, each, places, known))
                update_release(release, Release(exports=tuple(result.entry for result in done)))
                results += done
        # Older entries of ours may since have been replaced there by another host's.
        news = release_so_far(release).model_copy(update={"exports": tuple(result.entry for result in results)})
        for place in places:
            place.announce(news, scratch, project.reporter)
    return results


def _export_one(
    subject: Subject, format_name: str, places: Sequence[Destination], known: Sequence[ReleasedExport]
) -> Iterator[Exported]:
    image, form = subject.image, format_named(format_name)
    usual_name = f"{subject.name.replace(':', '_')}_{image.config['architecture']}{form.SUFFIX}"
    origin = {"cell": subject.name, "platform": image.platform, "format": format_name, "digest": image.digest}
    earlier = {each.sha256: each.size for each in known if each.model_dump(include=set(origin)) == origin}
    with subject.cache.scratch() as scratch:
        path = scratch / usual_name
        for place in places:
            name = place.file or usual_name
            if earlier and (sha256 := place.bucket.checksum(name) or "") in earlier:
                stored = Stored(place.bucket.location(name), sha256, earlier[sha256], sent=False)
            else:
                if not path.exists():
                    with subject.reporter.task(f"write {usual_name}"):
                        form.write(subject, path)
                stored = place.bucket.upload(path, name, subject.reporter)
            entry = ReleasedExport(**origin, location=stored.location, sha256=stored.sha256, size=stored.size)
            yield Exported(entry, stored.sent)
