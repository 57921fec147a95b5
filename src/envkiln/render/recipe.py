"""Turns a cell and its lock into stages: the packages, the builds of sources, and the image."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from envkiln.cache.store import Cache
from envkiln.facts import facts, is_among
from envkiln.lock.closure import Package
from envkiln.lock.model import CondaPackage, Deb, Lock
from envkiln.plan.environment import conda_prefix, final_env
from envkiln.plan.files import entries_of, files_of
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import CONDA_PREFIX, Debian
from envkiln.plan.records import conda_records
from envkiln.plan.system import System
from envkiln.render.context import Context, conda_list, debian_list, folder_of, indexes_of, lines, making, wheel_list
from envkiln.render.model import INHERITED, MICROMAMBA, SCRIPTS, STEPS, Env, Mount, Recipe, Run, Stage
from envkiln.render.sources import SourceWriter
from envkiln.secrets import redacted
from envkiln.spec.cell import Cell
from envkiln.spec.document import Text
from envkiln.spec.model import File

_ARGUMENTS = ("CONDA_CHANNEL_ALIAS", "PIP_INDEX_URL", "DEBIAN_SNAPSHOT", "DEBIAN_VERSIONS")
_BUILT = Mount("/built", stage="sources")


@dataclass(frozen=True)
class RecipeWriter:
    """What the recipe reads goes into `context`."""

    cell: Cell
    lock: Lock
    context: Context
    cache: Cache

    def recipe(self) -> Recipe:
        cell, spec, lock = self.cell, self.cell.spec, self.lock
        packages = Stage("packages", "BASE", list(self._packages()))
        builds = [SourceWriter(cell, lock, self._debs, self.context, self.cache).step(each) for each in lock.sources]
        stages = [packages, *[Stage("sources", packages, builds)] * bool(builds)]
        images = {"BASE": self._base_image()}
        if lock.conda or any(source.conda for source in lock.sources):
            stages.insert(0, Stage("micromamba", "MICROMAMBA"))
            images["MICROMAMBA"] = facts("render")["micromamba"]
        return Recipe(
            heading=f"{cell.name} for {cell.platform}.\nWritten by `envkiln render`; change the matrix, not this file.",
            platform=cell.platform,
            images=images,
            arguments=[*_ARGUMENTS, *self._variables_in_addresses()],
            stages=[*stages, Stage("image", packages, list(self._image()))],
            labels=self._labels(),
            workdir=spec.workdir,
            user=spec.user,
            command=spec.command,
            has_foreign_base=bool(spec.base),
        )

    @cached_property
    def _debs(self) -> list[Deb]:
        system, spec = System(self.lock, None), self.cell.spec
        stack = system.adding("", spec.apt, system.adding("", spec.feature_apt, system.base))
        return sorted((deb for each in stack if isinstance(each, Debian) for deb in each.debs), key=lambda d: d.name)

    def _base_image(self) -> str:
        reference = self.cell.spec.base
        if not (reference and self.lock.base):
            return str(facts("render")["os"][self.lock.os]["image"])
        # No builder reads a layout by its path, so the user pushes it and names it.
        name = "local-base" if reference.startswith("oci:") else re.sub(r"(:[\w.-]+)?(@.*)?$", "", reference)
        return f"{name}@{self.lock.base.digest}"

    def _variables_in_addresses(self) -> list[str]:
        spec = self.cell.spec
        code = (each.git or each.url or "" for each in spec.sources.values())
        addresses = " ".join(map(redacted, [*spec.channels, *spec.indexes, *code]))
        return sorted(set(re.findall(r"\$\{?([A-Za-z_]\w*)", addresses, re.ASCII)) - set(_ARGUMENTS))

    def _file(self, name: str, text: str) -> Mount:
        return self.context.add(f"{folder_of(self.cell)}/{name}", text)

    def _packages(self) -> Iterator[Run]:
        cell, lock, python = self.cell, self.lock, python_of(self.cell, self.lock)
        replaced = [str(glob) for source in cell.spec.sources.values() for glob in source.replaces]

        def hollowing(packages: tuple[Package, ...]) -> list[list[str]]:
            """Leaves only the record of a package whose files a source replaces."""
            gone = [each for each in packages if is_among(each.name, replaced)]
            names = [
                f"{conda_prefix(cell)}/conda-meta/{e.stem}.json" if isinstance(e, CondaPackage) else e.name
                for e in gone
            ]
            return [[python.interpreter, f"{SCRIPTS.target}/hollow.py", *names]] if names else []

        if self._debs:
            listed = self._file("debian.txt", debian_list(self._debs))
            install = ["bash", STEPS, "debian", listed.target, lock.date or ""]
            yield Run("Debian packages, at the lock's versions", [install], [SCRIPTS, listed], downloads=True)
        if lock.conda:
            listed = self._file("conda.txt", conda_list(cell, lock.conda))
            commands = [["bash", STEPS, "conda", conda_prefix(cell), listed.target], *hollowing(lock.conda)]
            yield Run("conda packages, by their hashes", commands, [SCRIPTS, listed, MICROMAMBA], downloads=True)
        if wheels := wheel_list(lock.pypi):
            listed = self._file("requirements.txt", wheels)
            install = ["bash", STEPS, "wheels", python.interpreter, listed.target, *indexes_of(cell)]
            yield Run("Wheels, by their hashes", [install, *hollowing(lock.pypi)], [SCRIPTS, listed], downloads=True)

    def _image(self) -> Iterator[Run | Env]:
        spec, python = self.cell.spec, python_of(self.cell, self.lock)
        if names := [source.name for source in self.lock.sources]:
            install = ["bash", STEPS, "install_built", _BUILT.target, python.interpreter, *names]
            yield Run("What the sources built, without their toolchains", [install], [SCRIPTS, _BUILT])
        yield self._env()
        yield self._files()
        for number, step in enumerate(spec.run, start=1):
            script = self._file(f"step-{number}.sh", step.script)
            env = [f"{name}={value}" for name, value in step.env.items() if value is not None]
            command = ["env", "-C", spec.workdir or "/", *env, "bash", "-euo", "pipefail", script.target]
            yield Run(f"Run step {number}", [command], [script])

    def _env(self) -> Env:
        cell, prefix = self.cell, conda_prefix(self.cell)
        activated = {
            name: value.replace("$CONDA_PREFIX", prefix)
            for glob, variables in facts("render")["activation"].items()
            if any(fnmatchcase(package.stem, glob) for package in self.lock.conda)
            for name, value in variables.items()
        }
        for name, value in cell.spec.env.items():
            if re.search("[\n\r]", value):
                cause = f"has a line break in the variable {name}, which a Dockerfile's ENV can't hold"
                raise cell.error(cause, hint="put the text in a file, under `files`", at=value)
        alone = final_env(cell, {}, activated)
        if not cell.spec.base:
            return Env(alone)
        on_base = final_env(cell, dict.fromkeys(alone, INHERITED), activated)
        defaults = {name: alone[name] for name, value in on_base.items() if value == INHERITED}
        return Env({name: value for name, value in on_base.items() if name not in defaults}, defaults)

    def _files(self) -> Run:
        cell, spec = self.cell, self.cell.spec
        files_of(cell, spec)
        commands, mounts = [["make_folder", spec.workdir, "0:0"]] if spec.workdir else [], [SCRIPTS]
        for name, account in spec.accounts.items():
            gid = account.uid if account.gid is None else account.gid
            commands.append(["add_account", name, str(account.uid), str(gid), account.home])
        for path, wanted in spec.files.items():
            commands += self._placing(path, wanted, mounts)
        if not spec.base_python:
            records = conda_records(cell, self.lock).items()
            commands += (["write_file", f"{CONDA_PREFIX}/{path}", "644", "0:0", text] for path, text in records)
        script = self.context.add_script(f"{folder_of(cell)}/files.sh", lines([*commands, ["finish"]]))
        return Run("Accounts and files", [["bash", script.target]], list(dict.fromkeys([*mounts, script])))

    def _placing(self, path: Text, wanted: File, mounts: list[Mount]) -> list[list[str]]:
        """Adds what the commands read to `mounts`."""
        tree, owner = entries_of(wanted), wanted.owner or "0:0"
        top, to, name = tree[""], posixpath.normpath(path), wanted.source.as_path().name if wanted.source else ""
        if wanted.text is not None:
            return [["write_file", to, f"{top.mode:o}", owner, wanted.text]]
        if top.kind == "file":
            mounts.append(copy := self.context.share(name, tree))
            return [["copy_file", copy.target, f"{to}/{name}" if path.endswith("/") else to, f"{top.mode:o}", owner]]
        commands, copies = self.context.copying(name, {key: each for key, each in tree.items() if key}, to, owner)
        mounts += copies
        chmod = [["chmod", wanted.mode, to]] if wanted.mode and top.kind == "folder" else []
        return [making(to, top, owner), *commands, *chmod]

    def _labels(self) -> dict[str, str]:
        for key, value in self.cell.spec.labels.items():
            if re.search(r"^[%#]|^bootstrap:|\s|\{\{", key, re.IGNORECASE) or re.search(r"[\n\r]|\{\{", value):
                hint = "keep its value to one line with no '{{', and its name to letters, digits and . _ - /"
                raise self.cell.error(f"has the label '{key}', which a recipe can't hold", hint=hint, at=key)
        own = {"org.opencontainers.image.title": self.cell.name, "envkiln.reproducible": "false"}
        return own | {str(key): str(value) for key, value in self.cell.spec.labels.items()}
