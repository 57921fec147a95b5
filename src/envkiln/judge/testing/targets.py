"""Tests built cells, and arbitrary images."""

from collections.abc import Sequence
from datetime import UTC, datetime

from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages
from envkiln.image.unpacked import image_root
from envkiln.judge.audit.choose import ImageChooser
from envkiln.judge.audit.policy import FAILED_TEST, AuditPolicy, policy_beside
from envkiln.judge.testing.kept import KeptResults
from envkiln.judge.testing.releases import no_releases, releases_for
from envkiln.judge.testing.remedies import Remedies
from envkiln.judge.testing.runner import CheckResult, Runner, Status
from envkiln.judge.testing.subject import Subject, subject_of_cell, subject_of_image
from envkiln.judge.testing.suite import USUAL_GROUPS
from envkiln.model.findings import Finding
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.gpu import gpu_mounts
from envkiln.spec.cell import Cell


def check_cells(
    cells: Sequence[Cell], profiles: Sequence[str], images: BuiltImages, kept: KeptResults
) -> list[CheckResult]:
    built, cache, reporter = {cell: images.current(cell) for cell in cells}, images.cache, images.reporter
    results = []
    with cache.in_use():
        sandbox_kind(cache)
        for cell, image in built.items():
            subject = subject_of_cell(cell, images.locks.current(cell), image, image_root(image, cache, reporter))
            results += _checked(subject, profiles, kept, reporter)
    return results


def check_image(
    target: str, platform: str | None, profiles: Sequence[str], chooser: ImageChooser, kept: KeptResults
) -> list[CheckResult]:
    cache, reporter = chooser.cache, chooser.reporter
    with cache.in_use():
        # Fail before fetching the image if this host has no sandbox.
        sandbox_kind(cache)
        [(_, image)] = chooser.chosen([target], platform)
        subject = subject_of_image(target, image, image_root(image, cache, reporter), chooser.matrix.path)
        return _checked(subject, profiles, kept, reporter)


def _checked(subject: Subject, profiles: Sequence[str], kept: KeptResults, reporter: Reporter) -> list[CheckResult]:
    policy, cell = policy_beside(kept.matrix), subject.cell
    # An arbitrary image may have private packages, whose names must not be sent to a public index. So look up versions
    # only for a cell.
    releases = releases_for(cell) if cell and not kept.cache.remotes.offline else no_releases
    runner = Runner(subject, Remedies(subject, policy.needs, releases), kept.cache, reporter)
    results = runner.run_all(profiles)
    # Store a waived failure as a failure, so that the gate refuses the image once the waiver has expired.
    kept.add(subject.image, results, groups=[*USUAL_GROUPS, *profiles] if cell else profiles)
    results = [_with_waivers(result, policy) if result.status == "failed" else result for result in results]
    is_sound = not any(result.status == "failed" for result in results)
    may_start_lazily = cell and is_sound and not subject.image.has_zstd_layers
    # Start-up reads more files with a GPU, so a host with a GPU replaces an earlier trace.
    is_news = gpu_mounts() or kept.reads_of(subject.image) is None
    if may_start_lazily and is_news and (reads := runner.start_reads(profiles)):
        kept.add_reads(subject.image, reads)
    return results


def _with_waivers(result: CheckResult, policy: AuditPolicy) -> CheckResult:
    failure = Finding(FAILED_TEST, "error", f"{result.group}: {result.name}", "this check failed", "")
    judged = policy.applied(failure, result.cell, datetime.now(UTC).date())
    if judged == failure:
        return result
    status: Status = "failed" if judged.severity == "error" else "waived"
    return result._replace(status=status, message=f"{judged.problem}\n{result.message}")
