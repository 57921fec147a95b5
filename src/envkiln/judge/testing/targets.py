"""Tests built cells, and anyone's image."""

from collections.abc import Sequence

from envkiln.build.status import BuiltImages
from envkiln.image.unpacked import image_root
from envkiln.judge.audit.choose import ImageChooser
from envkiln.judge.testing.kept import KeptResults
from envkiln.judge.testing.runner import CheckResult, Runner
from envkiln.judge.testing.subject import subject_of_cell, subject_of_image
from envkiln.judge.testing.suite import USUAL_GROUPS
from envkiln.spec.cell import Cell


def check_cells(
    cells: Sequence[Cell], profiles: Sequence[str], images: BuiltImages, kept: KeptResults
) -> list[CheckResult]:
    built, cache, reporter = {cell: images.current(cell) for cell in cells}, images.cache, images.reporter
    results = []
    with cache.in_use():
        for cell, image in built.items():
            subject = subject_of_cell(cell, images.locks.current(cell), image, image_root(image, cache, reporter))
            results += (own := Runner(subject, cache, reporter).run_all(profiles))
            kept.add(image, own, groups=[*USUAL_GROUPS, *profiles])
    return results


def check_image(
    target: str, platform: str | None, profiles: Sequence[str], chooser: ImageChooser, kept: KeptResults
) -> list[CheckResult]:
    cache, reporter = chooser.cache, chooser.reporter
    with cache.in_use():
        [(_, image)] = chooser.chosen([target], platform)
        subject = subject_of_image(target, image, image_root(image, cache, reporter), chooser.matrix.path)
        results = Runner(subject, cache, reporter).run_all(profiles)
        kept.add(image, results, groups=profiles)
        return results
