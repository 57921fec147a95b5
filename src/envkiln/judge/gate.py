"""The gate: the checks that everything must pass before it leaves this machine.

docs/concepts/security.md says which checks apply to what.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from envkiln.base.archives.entry import Tree
from envkiln.base.errors import EnvkilnError, shown
from envkiln.base.progress import Reporter
from envkiln.build.assemble import BuiltImage
from envkiln.build.inherited import published_layers
from envkiln.image.oci import Image
from envkiln.judge.audit.choose import ImageChooser
from envkiln.judge.audit.policy import FAILED_TEST, policy_beside
from envkiln.judge.audit.rules import secrets
from envkiln.judge.audit.store import layer_scans
from envkiln.judge.secrets.detector import secrets_in_file
from envkiln.judge.testing.kept import KeptResults
from envkiln.model.findings import Finding
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache

_MOST_SHOWN = 30


@dataclass(frozen=True)
class Gate:
    chooser: ImageChooser
    results: KeptResults
    require_scan_policy_met: Callable[[Mapping[Cell, Image]], None]
    allow_audit_errors: bool = False

    @property
    def cache(self) -> Cache:
        return self.chooser.cache

    @property
    def reporter(self) -> Reporter:
        return self.chooser.reporter

    def __call__(self, images: Mapping[Cell, Image]) -> None:
        """Raise if an image has a secret, a failed test, an audit error or a violation of the scan policy.

        `publish`, `export` and `cloud` call this.
        """
        with self.cache.in_use():
            errors = {cell: self.chooser.audit_of(cell, image).errors for cell, image in images.items()}
            for cell, image in images.items():
                self._refuse(
                    cell, [*(one for one in errors[cell] if one.id in secrets.IDS), *self._failed(cell, image)]
                )
            self._require_no_audit_errors({cell: found for cell, found in errors.items() if found})
            if images:
                self.require_scan_policy_met(images)
        if untested := sorted({cell.name for cell, image in images.items() if not self.results.of(image)}):
            advice = "results of earlier builds don't count, so run `envkiln test` first, or use `envkiln ci --to`"
            self.reporter.warn(f"not tested: {', '.join(untested)}; {advice}")

    def for_a_push(self, built: BuiltImage) -> None:
        self._refuse(built.cell, [*self._secrets_of(built), *self._failed(built.cell, built.image)])

    def for_a_shared_cache(self, built: BuiltImage) -> None:
        self._refuse(built.cell, self._secrets_of(built))

    def for_recipes(self, files: Mapping[Cell, Tree], rendered: Tree) -> None:
        """Raise if the folder of Dockerfiles that `envkiln render` writes would contain a secret.

        Each cell's `files` and variables are judged under their names in the image, so that the image's waivers apply
        to them too.
        """
        judged: set[str] = set()
        for cell, tree in files.items():
            found = []
            for finding, secret in secrets.in_settings(cell.spec.env.items(), cell.spec.labels.items()):
                judged.add(secret.mark)
                found.append(finding)
            for path, entry in tree.items():
                held = secrets_in_file(f"/{path}", entry.chunks())
                judged |= {secret.mark for secret in held}
                found += filter(None, [secrets.in_own_file(f"/{path}", held)])
            self._refuse(cell, self._unwaived(cell, found))
        found = []
        for path, entry in rendered.items():
            new = (secret for secret in secrets_in_file(path, entry.chunks()) if secret.mark not in judged)
            found += filter(None, [secrets.in_own_file(path, new)])
        # All cells share the rendered folder, so a waiver for any one of them applies.
        left = [one for one in found if all(self._unwaived(cell, [one]) for cell in files)]
        self._refuse(None, left)

    def _secrets_of(self, built: BuiltImage) -> list[Finding]:
        # A published parent image passed the gate when it was published, so don't download its layers to check them
        # again.
        inherited = published_layers(built.cell)
        absent = {one.digest for one in built.image.layers if one.digest in inherited and not one.path.exists()}
        scans = layer_scans(built.image, self.cache, self.reporter, skipping=built.package_layers | absent)
        return self._unwaived(built.cell, secrets.in_image(built.image, scans))

    def _failed(self, cell: Cell, image: Image) -> list[Finding]:
        def findings() -> Iterator[Finding]:
            for result in (result for result in self.results.of(image) if result.has_failed):
                fix = f"fix it, and run `envkiln test {cell.name}` again, with the same profiles"
                yield Finding(FAILED_TEST, "error", f"{result.group}: {result.name}", "this check failed", fix)

        return self._unwaived(cell, findings())

    def _unwaived(self, cell: Cell, findings: Iterable[Finding]) -> list[Finding]:
        # Loading the policy takes a noticeable part of a push, so skip it if there is nothing to waive. If audit.yaml
        # exists, read it anyway, to report its errors.
        if not (findings := list(findings)) and not self.chooser.matrix.path.with_name("audit.yaml").exists():
            return []
        policy, today = policy_beside(self.chooser.matrix.path), datetime.now(UTC).date()
        return [one for found in findings if (one := policy.applied(found, cell.name, today)).severity == "error"]

    def _refuse(self, cell: Cell | None, errors: Sequence[Finding]) -> None:
        if not errors:
            return
        lines = [f"{error.id} at {error.path}: {error.problem}" for error in errors[:_MOST_SHOWN]]
        lines += [f"and {len(errors) - _MOST_SHOWN} more"] if len(errors) > _MOST_SHOWN else []
        what = f"{cell.name} for {cell.platform}" if cell else "the rendered folder"
        waivers = shown(self.chooser.matrix.path.with_name("audit.yaml"))
        hint = f"{errors[0].fix}; or waive it in {waivers}, as `waivers: [{{id, path, reason, expires}}]`"
        raise EnvkilnError("\n  ".join([f"{what} may not leave this machine:", *lines]), hint=hint)

    def _require_no_audit_errors(self, errors: Mapping[Cell, Sequence[Finding]]) -> None:
        causes = [
            f"the audit of {cell.name} for {cell.platform} has errors: {', '.join(sorted({one.id for one in found}))}"
            for cell, found in errors.items()
        ]
        if causes and not self.allow_audit_errors:
            hint = (
                f"`envkiln audit {next(iter(errors)).name}` shows them; fix or waive them, or give --allow-audit-errors"
            )
            raise EnvkilnError("; ".join(causes), hint=hint)
        for cause in causes:
            self.reporter.warn(cause)
