"""Implements the `cloud` commands for the machines of one cloud.yaml."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError, Origin, shown, suggest
from envkiln.base.globs import is_among
from envkiln.base.progress import Reporter
from envkiln.build.status import BuiltImages
from envkiln.cuda.catalog import Catalog
from envkiln.judge.gate import Gate
from envkiln.model.release import MachineImage, Release, release_so_far, update_release
from envkiln.ship.cloud.folders import build_folder, remove_abandoned
from envkiln.ship.cloud.machine.contents import MachineContents, chosen_cells, contents_of, driver_warnings, preloaded
from envkiln.ship.cloud.machine.machine import Machine, read_machines
from envkiln.ship.cloud.machine.target import MachineBuild, SourceImage, Target, TargetContext
from envkiln.ship.cloud.machine.template import write_template
from envkiln.ship.cloud.packer import Packer
from envkiln.ship.cloud.pins import Pins
from envkiln.ship.cloud.rendered import replace_rendered
from envkiln.ship.cloud.retire import Retention, retentions
from envkiln.spec.matrix import Matrix
from envkiln.store.cache import Cache

_TARGETS = {
    "aws": ("aws.target", "AwsTarget"),
    "govcloud": ("aws.target", "AwsTarget"),
    "google": ("google.target", "GoogleTarget"),
    "qemu": ("qemu", "QemuTarget"),
}
"""The module and class for each cloud. They are imported on demand, since each cloud's SDK is an optional extra."""


class MachineImages:
    def __init__(
        self,
        matrix: Matrix,
        images: BuiltImages,
        cache: Cache,
        reporter: Reporter,
        config: Path | None,
        release: Path,
        gate: Gate,
    ) -> None:
        self._matrix, self._images, self._cache, self.reporter = matrix, images, cache, reporter
        self.config = config or matrix.path.with_name("cloud.yaml")
        self.release, self._gate = release, gate
        self._machines = read_machines(self.config)
        self._pins = Pins(self.config)
        self._packer = Packer(cache, reporter)
        catalog = matrix.fleet.catalog if matrix.fleet else Catalog()
        self._context = TargetContext(release.parent / "cloud", cache, reporter, catalog)

    def targets(self, names: Sequence[str] = (), clouds: Sequence[str] = ()) -> list[Target]:
        """Return a target for each matching machine and cloud. Names may be globs, and an empty list selects all."""
        known = [machine.name for machine in self._machines]
        for name in names:
            if not fnmatch.filter(known, name):
                raise InputError(f"no machine matches '{name}'", hint=suggest(name, known), origin=Origin(self.config))
        machines = [machine for machine in self._machines if not names or is_among(machine.name, names)]
        pairs = [(machine, cloud) for machine in machines for cloud in machine.clouds if cloud in (clouds or [cloud])]
        if not pairs:
            cause, hint = (
                f"none of the selected machines is built on {' or '.join(clouds)}",
                "add that cloud's section to a machine",
            )
            raise InputError(cause, hint=hint, origin=Origin(self.config))
        return [self._target(*pair) for pair in pairs]

    def lock(self, targets: Sequence[Target], *, update: bool = False) -> dict[Target, SourceImage]:
        """Pin each unpinned source image, or all with `update`. If one can't be found, the lock is not written."""
        with self._cache.in_use():
            newest = {target: target.newest_source() for target in targets if update or not self._pins.get(target)}
        self._pins.put(newest, replace=update)
        return self._sources(targets)

    def render(self, targets: Sequence[Target]) -> dict[Target, Path]:
        """Write a folder for each target in which `packer build .` can run, and return the folders."""
        folders = {
            target: self._context.folder / "templates" / f"{target.machine.name}-{target.cloud}" for target in targets
        }
        drafts = self._drafts(targets)
        self._require_passing(draft.contents for draft in drafts)
        for build in drafts:
            with build_folder(self._context.folder) as draft:
                write_template(build, draft, self._packer.version, with_images=True)
                replace_rendered(folders[build.target], draft)
        return folders

    def validate(self, targets: Sequence[Target]) -> None:
        """Run every check that needs no cloud account, including `packer validate`."""
        self._validate(self._drafts(targets))

    def dry_run(self, targets: Sequence[Target], *, frozen: bool = False) -> list[tuple[MachineBuild, str | None]]:
        """Run the checks of `cloud build` without starting an instance or writing the lock.

        Return each planned build, with the id of its machine image if that already exists.
        """
        with self._cache.in_use():
            builds = self._builds(targets, frozen=frozen, pinning=False)
            found = [(build, build.target.peek(build)) for build in builds]
            self._require_buildable([build for build, id in found if not id])
            return found

    def build(self, targets: Sequence[Target], *, frozen: bool = False) -> list[tuple[MachineImage, bool]]:
        """Build the missing images. Return each image and whether it already existed. All targets are checked first."""
        remove_abandoned(self._context.folder)
        with self._cache.in_use():
            builds = self._builds(targets, frozen=frozen)
            found = [build.target.find(build) for build in builds]
            self._require_buildable([build for build, image in zip(builds, found, strict=True) if not image])
            return [
                (self._record(image or self._build(build)), bool(image))
                for build, image in zip(builds, found, strict=True)
            ]

    def publish(self, targets: Sequence[Target]) -> Iterator[MachineImage]:
        """Copy, tag and share the built images, and yield each one. Failures are raised together at the end."""
        built = []
        for build in self._builds(targets, frozen=True):
            if not (image := build.target.find(build)):
                cause = f"{build.target} has not been built from the current cells and cloud.yaml"
                raise InputError(cause, hint=f"run `envkiln cloud build {build.target.machine.name}`")
            built.append((build, image))
        failures = []
        for build, image in built:
            try:
                for result in build.target.publish(build, image):
                    if isinstance(result, EnvkilnError):
                        failures.append(result)
                    else:
                        yield self._record(result)
            except EnvkilnError as error:
                failures.append(error)
        if failures:
            cause = "\n".join(dict.fromkeys(failure.cause for failure in failures))
            raise EnvkilnError(cause, hint=f"{failures[0].hint}; the next run does only what is missing")

    def retirement(
        self, targets: Sequence[Target], keep: int, *, allow_shared: bool = False
    ) -> list[tuple[Target, Retention]]:
        """Return which machine images to keep and which may be deleted. This deletes nothing."""
        released = {image.id for image in release_so_far(self.release).machine_images}
        return [
            (target, retention)
            for target in targets
            for retention in retentions(target, keep, released, self._pins.source_ids, allow_shared=allow_shared)
        ]

    def _target(self, machine: Machine, cloud: str) -> Target:
        module, name = _TARGETS[cloud]
        target: Target = getattr(import_module(f"{__package__}.targets.{module}"), name)(machine, cloud, self._context)
        return target

    def _contents(self, targets: Sequence[Target]) -> dict[Target, MachineContents]:
        machines = {target.machine.name: target.machine for target in targets}
        cells = {name: chosen_cells(machine, self._matrix) for name, machine in machines.items()}
        for name, machine in machines.items():
            for doubt in driver_warnings(machine, cells[name], self._context.catalog):
                self.reporter.warn(f"{name}: {doubt}")
        return {
            target: contents_of(
                target.machine,
                tuple(preloaded(target.machine, cell, self._images) for cell in cells[target.machine.name]),
                on_aws=target.cloud in ("aws", "govcloud"),
            )
            for target in targets
        }

    def _drafts(self, targets: Sequence[Target]) -> list[MachineBuild]:
        contents = self._contents(targets)
        if unpinned := [str(target) for target in targets if not self._pins.get(target)]:
            self.reporter.warn(
                f"no source image is pinned for {', '.join(unpinned)}, so the template uses a placeholder"
            )
        return [MachineBuild(target, self._pins.get(target) or target.unpinned, contents[target]) for target in targets]

    def _builds(self, targets: Sequence[Target], *, frozen: bool, pinning: bool = True) -> list[MachineBuild]:
        contents = self._contents(targets)
        self._require_passing(contents.values())
        release_so_far(self.release)  # Fail on a damaged manifest now, not after an hour's build.
        for target in targets:
            if frozen and not self._pins.get(target):
                cause = f"{shown(self._pins.path)} pins no source image for {target}"
                raise InputError(cause, hint="run `envkiln cloud lock` or `cloud build`, and commit the result")
        for target in targets:
            target.require_usable()
        sources = self.lock(targets) if pinning else self._sources(targets)
        return [MachineBuild(target, source, contents[target]) for target, source in sources.items()]

    def _require_passing(self, contents: Iterable[MachineContents]) -> None:
        self._gate({held.cell: held.image for machine in contents for held in machine.images})

    def _sources(self, targets: Sequence[Target]) -> dict[Target, SourceImage]:
        return {target: self._pins.get(target) or target.newest_source() for target in targets}

    def _require_buildable(self, builds: Sequence[MachineBuild]) -> None:
        for build in builds:
            build.target.require_source(build.source)
        self._validate(builds)

    def _validate(self, builds: Sequence[MachineBuild]) -> None:
        for build in builds:
            with build_folder(self._context.folder) as folder:
                write_template(build, folder, self._packer.version, with_images=False)
                self._packer.validate(folder)

    def _build(self, build: MachineBuild) -> MachineImage:
        target, reporter = build.target, self.reporter
        log = self._context.folder / "logs" / f"{target.machine.name}-{target.cloud}.log"
        # Build on the same file system as the disks, so that a finished disk only has to be renamed.
        with (
            build_folder(self._context.folder) as folder,
            target.launching() as launch,
            reporter.task(f"build {target}"),
        ):
            write_template(build, folder, self._packer.version, launch, with_images=True)
            try:
                return target.adopt(build, self._packer.build(folder, str(target), log, launch.env), folder)
            finally:
                self._name_leftovers(build)

    def _name_leftovers(self, build: MachineBuild) -> None:
        warn = self.reporter.warn
        try:
            for leftover in build.target.leftovers(build):
                warn(f"{build.target}: the build left {leftover} behind; remove it yourself")
        except EnvkilnError as error:
            warn(f"{build.target}: can't tell what the build of {build.name} left behind: {error.cause}")

    def _record(self, image: MachineImage) -> MachineImage:
        update_release(self.release, Release(machine_images=(image,)))
        return image
