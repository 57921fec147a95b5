"""Turns a cell's layer recipes into Dockerfile stages: the packages, the builds of sources, and the final image."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

from envkiln.base.facts import read_facts
from envkiln.base.secrets import without_credentials, without_passwords
from envkiln.layers.stock_user import STOCK_ENTRY, may_be_in_the_way
from envkiln.model.lock import CondaPackage, Deb, Lock, PyPIPackage
from envkiln.model.paths import CONDA_CLI_PREFIX, CONDA_PREFIX
from envkiln.model.ubuntu import is_ubuntu
from envkiln.plan.environment import final_env
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import (
    FilesLayer,
    InstalledDebs,
    MetadataOnlyLayer,
    ProjectPart,
    Recipe,
    RunStep,
    SdistLayer,
    SourceBuild,
    Stack,
)
from envkiln.plan.references import as_meant
from envkiln.ship.render.any_uid import any_uid_step
from envkiln.ship.render.context import (
    Context,
    conda_list,
    debian_list,
    folder_of,
    indexes_of,
    lines,
    making,
    packages_in,
    reading_secret,
)
from envkiln.ship.render.model import INHERITED, MICROMAMBA, SCRIPTS, STEPS, BuildFile, BuildMount, Env, Run, Stage
from envkiln.ship.render.sources import SourceWriter
from envkiln.ship.render.wheels import wheel_list
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import LocalInputs, PlacedFile
from envkiln.store.cache import Cache

R = TypeVar("R", bound=Recipe)


@dataclass(frozen=True)
class _Facts:
    micromamba: str
    activation: dict[str, dict[str, str]]


@cache
def _facts() -> _Facts:
    return read_facts(Path(__file__).with_name("facts.yaml"), _Facts)


_ARGUMENTS = ("CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL", "DEBIAN_SNAPSHOT", "DEBIAN_VERSIONS")
_BUILT = BuildMount("/built", stage="sources")


@dataclass(frozen=True)
class BuildFileWriter:
    """A translator from a cell's layer recipes to a `BuildFile`. It adds the files that the steps read to `context`."""

    cell: Cell
    lock: Lock
    recipes: Stack
    local: LocalInputs
    context: Context
    cache: Cache

    def build_file(self) -> BuildFile:
        cell, lock = self.cell, self.lock
        packages = Stage("packages", "BASE", list(self._packages()))
        writer, stages = SourceWriter(cell, lock, self._debs, self.context, self.cache), [packages]
        if self._sources:
            stages.append(Stage("sources", packages, list(map(writer.step, self._sources))))
        images = {"BASE": self._base_image()}
        if packages_in([*self.recipes, *(tool for source in self._sources for tool in source.tools)], CondaPackage):
            stages.insert(0, Stage("micromamba", "MICROMAMBA"))
            images["MICROMAMBA"] = _facts().micromamba
        entrypoint, command = self._entrypoint_and_command()
        return BuildFile(
            heading=f"{cell.name} for {cell.platform}.\nWritten by `envkiln render`; change the matrix, not this file.",
            platform=cell.platform,
            images=images,
            arguments=[*_ARGUMENTS, *self._variables_in_addresses()],
            stages=[*stages, Stage("image", packages, list(self._image()))],
            labels=self._labels(),
            entrypoint=entrypoint,
            command=command,
            spec=cell.spec,
        )

    def _entrypoint_and_command(self) -> tuple[Sequence[str] | None, Sequence[str]]:
        """Return the entrypoint and the command, with envkiln's init where possible.

        No init is added if the base image's entrypoint is kept: it is unknown here, and the command may be only its
        arguments.
        """
        spec, system = self.cell.spec, self.cell.rules.ordinary_system
        if not system or (spec.base and spec.entrypoint is None):
            return spec.entrypoint, spec.command
        entrypoint, command = system.with_init(spec.entrypoint or (), spec.command)
        return entrypoint or spec.entrypoint, command

    def _of_kind(self, kind: type[R]) -> list[R]:
        return [recipe for recipe in self.recipes if isinstance(recipe, kind)]

    @cached_property
    def _debs(self) -> list[Deb]:
        return sorted((deb for layer in self._of_kind(InstalledDebs) for deb in layer.debs), key=lambda deb: deb.name)

    @cached_property
    def _sources(self) -> list[SourceBuild]:
        sdists = (part for layer in self._of_kind(SdistLayer) for part in layer.parts)
        projects = (part.whole for part in self._of_kind(ProjectPart) if part.is_the_rest)
        return [*sdists, *self._of_kind(SourceBuild), *projects]

    def _base_image(self) -> str:
        reference = self.cell.spec.base or self.lock.rules.debian[self.lock.os].image
        if not self.lock.base:
            return reference
        # Builders can't read an OCI layout by path, so the user must push that base and pass its name as BASE.
        name = "local-base" if reference.startswith("oci:") else re.sub(r"(:[\w.-]+)?(@.*)?$", "", reference)
        return f"{name}@{self.lock.base.digest}"

    def _variables_in_addresses(self) -> list[str]:
        spec = self.cell.spec
        code = (source.git or source.url or "" for source in spec.sources.values())
        of_pip = [*spec.pip.find_links, *(direct.place for direct in spec.pip.direct)]
        addresses = " ".join(map(without_credentials, [*spec.channels, *spec.indexes, *code, *of_pip]))
        return sorted(set(re.findall(r"\$\{?([A-Za-z_]\w*)", addresses, re.ASCII)) - set(_ARGUMENTS))

    def _file(self, name: str, text: str) -> BuildMount:
        return self.context.add(f"{folder_of(self.cell)}/{name}", text)

    def _packages(self) -> Iterator[Run]:
        cell, python = self.cell, python_of(self.cell, self.lock).interpreter
        replaced = self._of_kind(MetadataOnlyLayer)

        def keeping_only_metadata(names: list[str]) -> list[list[str]]:
            return [[python, f"{SCRIPTS.target}/hollow.py", *names]] if names else []

        if self._debs:
            listed = self._file("debian.txt", debian_list(self._debs))
            install = ["bash", STEPS, "debian", listed.target, self.lock.date or ""]
            yield Run("Debian packages, at the lock's versions", [install], [SCRIPTS, listed], downloads=True)
        if conda := packages_in(self.recipes, CondaPackage):
            listed = self._file("conda.txt", conda_list(cell, self.lock, conda))
            records = [f"{cell.conda_prefix}/conda-meta/{pin.stem}.json" for pin in packages_in(replaced, CondaPackage)]
            commands = [["bash", STEPS, "conda", cell.conda_prefix, listed.target], *keeping_only_metadata(records)]
            yield Run("conda packages, by their hashes", commands, [SCRIPTS, listed, MICROMAMBA], downloads=True)
        if self.lock.conda_cli:
            listed = self._file("conda-cli.txt", conda_list(cell, self.lock, self.lock.conda_cli))
            commands = [["bash", STEPS, "conda", CONDA_CLI_PREFIX, listed.target]]
            yield Run(
                "The conda command, with a Python of its own", commands, [SCRIPTS, listed, MICROMAMBA], downloads=True
            )
        if wheels := [wheel for wheel in packages_in(self.recipes, PyPIPackage) if not wheel.replaced_by]:
            mounts = [SCRIPTS]
            listed = self._file("requirements.txt", wheel_list(cell, wheels, self.context, mounts))
            commands = [["bash", STEPS, "wheels", python, listed.target, *indexes_of(cell)]]
            commands += keeping_only_metadata(
                [wheel.name for wheel in packages_in(replaced, PyPIPackage) if wheel in wheels]
            )
            yield Run("Wheels, by their hashes", commands, [*mounts, listed], downloads=True)

    def _image(self) -> Iterator[Run | Env]:
        if names := [source.name for source in self._sources]:
            install = ["bash", STEPS, "install_built", _BUILT.target, python_of(self.cell, self.lock).interpreter]
            yield Run("What the sources built, without their toolchains", [[*install, *names]], [SCRIPTS, _BUILT])
        yield self._env()
        yield self._files()
        if self.cell.rules.ordinary_system:
            yield any_uid_step(self.cell, self.context)
        for number, (typed, step) in enumerate(zip(self.cell.spec.run, self._of_kind(RunStep), strict=True), start=1):
            for key in (key for key in ("reads", "user") if key in typed.model_fields_set):
                hint = f"name only the other cells, or remove `{key}`"
                raise self.cell.error(f"has a step with `{key}`, which `render` can't write", hint=hint, at=step.script)
            secrets = [name for name, value in step.own_env.items() if self.cell.rules.is_secret(name, value)]
            secrets += typed.secrets
            reading = "".join(f"{reading_secret(name)}\n" for name in secrets)
            script = self._file(f"step-{number}.sh", reading + without_passwords(step.script))
            env = [f"{name}={value}" for name, value in step.own_env.items() if name not in secrets]
            command = ["env", "-C", step.workdir, *env, "bash", "-euo", "pipefail", script.target]
            making_it = [["mkdir", "-p", step.workdir]] if typed.workdir else []
            yield Run(f"Run step {number}", [*making_it, command], [script], secrets=secrets)

    def _env(self) -> Env:
        cell, prefix = self.cell, self.cell.conda_prefix
        activated = {
            name: value.replace("$CONDA_PREFIX", prefix)
            for glob, variables in _facts().activation.items()
            if any(fnmatchcase(package.stem, glob) for package in self.lock.conda)
            for name, value in variables.items()
        }
        for name, value in cell.spec.env.items():
            if re.search("[\n\r]", value):
                cause = f"has a line break in the variable {name}, which a Dockerfile's ENV can't express"
                raise cell.error(cause, hint="put the text in a file, under `files`", at=value)
        alone = final_env(cell, {}, activated, self.lock)
        if not cell.spec.base:
            return Env(alone)
        on_base = final_env(cell, dict.fromkeys(alone, INHERITED), activated, self.lock)
        defaults = {name: alone[name] for name, value in on_base.items() if value == INHERITED}
        return Env({name: value for name, value in on_base.items() if name not in defaults}, defaults)

    def _files(self) -> Run:
        spec, records, mounts = self.cell.spec, self._of_kind(FilesLayer)[-1], [SCRIPTS]
        commands = [["make_folder", f"/{posixpath.normpath(spec.workdir).strip('/')}", "0:0"]] if spec.workdir else []
        if is_ubuntu(spec.os) and may_be_in_the_way(spec.accounts):
            commands.append(["sh", "-c", '! grep -qxF "$0" /etc/passwd || userdel ubuntu', STOCK_ENTRY.decode()])
        for name, account in spec.accounts.items():
            gid = account.uid if account.gid is None else account.gid
            if account.group or account.shell or account.skeleton:
                cause = "has an account with a `group`, a `shell` or a `skeleton`, which `render` can't write"
                raise self.cell.error(cause, hint="remove those keys, or build it with `envkiln build`", at=name)
            commands.append(["add_account", name, str(account.uid), str(gid), account.home])
        for placed in self.local.placed:
            commands += self._placing(placed, mounts)
        # Leave out the copy of the lock, since an image from a Dockerfile is not the one that the lock describes.
        for path, entry in records.tree.items():
            if f"/{path}".startswith(f"{CONDA_PREFIX}/") or f"/{path}" in self.lock.needed_files:
                commands.append(["write_file", f"/{path}", f"{entry.mode:o}", "0:0", entry.read().decode()])
        script = self.context.add_script(f"{folder_of(self.cell)}/files.sh", lines([*commands, ["finish"]]))
        return Run("Accounts and files", [["bash", script.target]], list(dict.fromkeys([*mounts, script])))

    def _placing(self, placed: PlacedFile, mounts: list[BuildMount]) -> list[list[str]]:
        """Return the commands that put a `files` entry in the image, and add the mounts that they need to `mounts`."""
        path, wanted, tree = placed
        owner = wanted.owner or "0:0"
        top, to, name = tree[""], posixpath.normpath(path), wanted.source.as_path().name if wanted.source else ""
        if wanted.text is not None:
            return [["write_file", to, f"{top.mode:o}", owner, wanted.text]]
        if top.kind == "file":
            mounts.append(copy := self.context.share(name, tree))
            return [["copy_file", copy.target, f"{to}/{name}" if path.endswith("/") else to, f"{top.mode:o}", owner]]
        commands, copies = self.context.copying(name, {key: entry for key, entry in tree.items() if key}, to, owner)
        mounts += copies
        chmod = [["chmod", wanted.mode, to]] if wanted.mode and top.kind == "folder" else []
        return [making(to, top, owner), *commands, *chmod]

    def _labels(self) -> dict[str, str]:
        for key, value in self.cell.spec.labels.items():
            if re.search(r"^[%#]|^bootstrap:|\s|\{\{", key, re.IGNORECASE) or re.search(r"[\n\r]|\{\{", value):
                hint = "keep its value to one line with no '{{', and its name to letters, digits and . _ - /"
                raise self.cell.error(f"has the label '{key}', which `render` can't write", hint=hint, at=key)
        own = {"org.opencontainers.image.title": self.cell.name, "envkiln.reproducible": "false"}
        return own | as_meant(self.cell.spec.labels, self.cell.rules)
