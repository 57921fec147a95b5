"""What the `cloud` commands do, over the machines of one cloud.yaml."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path

from envkiln.cloud.contents import Contents, chosen_cells, contents_of, driver_doubts, preloaded
from envkiln.cloud.machine import Machine, read_machines
from envkiln.cloud.packer import Packer
from envkiln.cloud.pins import Pins
from envkiln.cloud.retire import Verdict, verdicts
from envkiln.cloud.target import Recipe, Setting, Source, Target
from envkiln.cloud.template import write_template
from envkiln.errors import EnvkilnError, InputError, Origin, shown, suggest
from envkiln.fleet.catalog import Catalog
from envkiln.fleet.nodes import fleet_beside
from envkiln.project import Project
from envkiln.publish.release import DEFAULT_RELEASE, MachineImage, Release, release_so_far, update_release

_TARGETS = {
    "aws": ("aws.target", "Aws"),
    "govcloud": ("aws.target", "Aws"),
    "google": ("google.target", "Google"),
    "qemu": ("qemu", "Qemu"),
}


class CloudKiln:
    def __init__(self, project: Project, config: Path | None = None, release: Path = DEFAULT_RELEASE) -> None:
        self.project = project
        self.config = config or project.matrix.with_name("cloud.yaml")
        self.release = release
        self._machines = read_machines(self.config)
        self._pins = Pins(self.config)
        self._packer = Packer(project.cache, project.reporter)
        catalog = fleet.catalog if (fleet := fleet_beside(project.matrix)) else Catalog()
        self._setting = Setting(release.parent / "cloud", project.cache, project.reporter, catalog)

    def targets(self, names: Sequence[str] = (), clouds: Sequence[str] = ()) -> list[Target]:
        """Machines by name or glob, on some of their clouds. Nothing given means all."""
        known = [machine.name for machine in self._machines]
        for name in names:
            if not any(fnmatchcase(each, name) for each in known):
                raise InputError(f"no machine matches '{name}'", hint=suggest(name, known), origin=Origin(self.config))
        machines = [each for each in self._machines if any(fnmatchcase(each.name, name) for name in names or "*")]
        pairs = [(machine, cloud) for machine in machines for cloud in machine.clouds if cloud in (clouds or [cloud])]
        if not pairs:
            cause, hint = f"no chosen machine is built on {' or '.join(clouds)}", "add a section for it"
            raise InputError(cause, hint=hint, origin=Origin(self.config))
        return [self._target(*pair) for pair in pairs]

    def lock(self, targets: Sequence[Target], *, update: bool = False) -> dict[Target, Source]:
        """Pin each source that needs it. If any can't be found, the lock is not written."""
        with self.project.cache.in_use():
            sources = {each: (not update and self._pins.get(each)) or each.newest_source() for each in targets}
        self._pins.put(sources)
        return sources

    def render(self, targets: Sequence[Target]) -> dict[Target, Path]:
        """Write a folder for each target, in which `packer build .` runs."""
        folders = {each: self._setting.folder / "templates" / f"{each.machine.name}-{each.cloud}" for each in targets}
        for recipe in self._drafts(targets):
            if (folder := folders[recipe.target]).exists():
                shutil.rmtree(folder)
            folder.mkdir(parents=True)
            write_template(recipe, folder, self._packer.version, with_images=True)
        return folders

    def validate(self, targets: Sequence[Target]) -> None:
        """All checks that need no account, and Packer's own."""
        self._validate(self._drafts(targets))

    def build(self, targets: Sequence[Target], *, frozen: bool = False) -> list[tuple[MachineImage, bool]]:
        """Each image, and whether it was there already. Every target is checked before any is started."""
        with self.project.cache.in_use():
            recipes = self._recipes(targets, frozen=frozen)
            found = [recipe.target.find(recipe) for recipe in recipes]
            missing = [recipe for recipe, image in zip(recipes, found, strict=True) if not image]
            for recipe in missing:
                recipe.target.require_source(recipe.source)
            self._validate(missing)
            return [
                (self._record(image or self._build(recipe)), bool(image))
                for recipe, image in zip(recipes, found, strict=True)
            ]

    def publish(self, targets: Sequence[Target]) -> Iterator[MachineImage]:
        """Copy, tag and share what was built. Failures are raised together, after all else is done."""
        built = []
        for recipe in self._recipes(targets, frozen=True):
            if not (image := recipe.target.find(recipe)):
                cause = f"{recipe.target} has not been built from today's inputs"
                raise InputError(cause, hint=f"run `envkiln cloud build {recipe.target.machine.name}`")
            built.append((recipe, image))
        failures = []
        for recipe, image in built:
            try:
                for result in recipe.target.publish(recipe, image):
                    if isinstance(result, EnvkilnError):
                        failures.append(result)
                    else:
                        yield self._record(result)
            except EnvkilnError as error:
                failures.append(error)
        if failures:
            cause = "\n".join(each.cause for each in failures)
            raise EnvkilnError(cause, hint=f"{failures[0].hint}; the next run does only what is missing")

    def retirement(self, targets: Sequence[Target], keep: int) -> list[tuple[Target, Verdict]]:
        """What to keep and what may go. Nothing is deleted here."""
        released = {image.id for image in release_so_far(self.release).machine_images}
        existing = {target: target.existing() for target in targets}
        return [
            (target, verdict)
            for target, images in existing.items()
            for verdict in verdicts(images, keep, target.uses(images), released)
        ]

    def _target(self, machine: Machine, cloud: str) -> Target:
        module, name = _TARGETS[cloud]
        target: Target = getattr(import_module(f"{__package__}.{module}"), name)(machine, cloud, self._setting)
        return target

    def _contents(self, targets: Sequence[Target]) -> dict[Target, Contents]:
        machines = {target.machine.name: target.machine for target in targets}
        cells = {name: chosen_cells(machine, self.project) for name, machine in machines.items()}
        for name, machine in machines.items():
            for doubt in driver_doubts(machine, cells[name], self._setting.catalog):
                self.project.reporter.warn(f"{name}: {doubt}")
        return {
            target: contents_of(
                target.machine,
                tuple(preloaded(target.machine, cell, self.project) for cell in cells[target.machine.name]),
                on_aws=target.cloud in ("aws", "govcloud"),
            )
            for target in targets
        }

    def _drafts(self, targets: Sequence[Target]) -> list[Recipe]:
        contents = self._contents(targets)
        if unpinned := [str(target) for target in targets if not self._pins.get(target)]:
            self.project.reporter.warn(f"a placeholder stands for the source image of {', '.join(unpinned)}")
        return [Recipe(each, self._pins.get(each) or each.unpinned, contents[each]) for each in targets]

    def _recipes(self, targets: Sequence[Target], *, frozen: bool) -> list[Recipe]:
        contents = self._contents(targets)
        release_so_far(self.release)  # A damaged manifest should not be found after an hour's build.
        for target in targets:
            if frozen and not self._pins.get(target):
                cause = f"{shown(self._pins.path)} pins no source image for {target}"
                raise InputError(cause, hint="run `envkiln cloud lock` or `cloud build`, and commit the result")
        for target in targets:
            target.require_usable()
        return [Recipe(target, source, contents[target]) for target, source in self.lock(targets).items()]

    def _validate(self, recipes: Sequence[Recipe]) -> None:
        for recipe in recipes:
            with self._template(recipe, with_images=False) as folder:
                self._packer.validate(folder)

    def _build(self, recipe: Recipe) -> MachineImage:
        target, reporter = recipe.target, self.project.reporter
        log = self._setting.folder / "logs" / f"{target.machine.name}-{target.cloud}.log"
        with self._template(recipe, with_images=True) as folder, reporter.task(f"build {target}"):
            try:
                return target.adopt(recipe, self._packer.build(folder, str(target), log), folder)
            finally:
                self._name_leftovers(recipe)

    def _name_leftovers(self, recipe: Recipe) -> None:
        warn = self.project.reporter.warn
        try:
            for leftover in recipe.target.leftovers(recipe):
                warn(f"{recipe.target}: left behind, for you to remove: {leftover}")
        except EnvkilnError as error:
            warn(f"{recipe.target}: can't tell what the build of {recipe.name} left behind: {error.cause}")

    @contextmanager
    def _template(self, recipe: Recipe, *, with_images: bool) -> Iterator[Path]:
        """Beside the disks, so that a finished one only has to be renamed."""
        self._setting.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".build-", dir=self._setting.folder.absolute()) as folder:
            write_template(recipe, Path(folder), self._packer.version, with_images=with_images)
            yield Path(folder)

    def _record(self, image: MachineImage) -> MachineImage:
        update_release(self.release, Release(machine_images=(image,)))
        return image
