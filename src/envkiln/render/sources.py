"""Writes the script that builds one source, with the builders and the variables of `envkiln build`."""

import shlex
from dataclasses import dataclass

from envkiln.archives.entry import Tree, file
from envkiln.archives.folder import read_file
from envkiln.archives.spool import Spool
from envkiln.cache.store import Cache
from envkiln.fetch.git import is_local
from envkiln.fetch.inputs import Fetcher
from envkiln.lock.closure import debian_closure
from envkiln.lock.model import Deb, Lock, LockedSource
from envkiln.plan.environment import conda_prefix
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import TOOLCHAIN_PREFIX
from envkiln.progress import Reporter
from envkiln.render.context import Context, conda_list, debian_list, folder_of, indexes_of, lines, wheel_list
from envkiln.render.model import MICROMAMBA, SCRIPTS, Mount, Run
from envkiln.secrets import redacted
from envkiln.sources.code import fetched_code, local_code, overlay_of
from envkiln.sources.cuda import cuda_variables
from envkiln.sources.order import image_packages_of, source_named
from envkiln.spec.cell import Cell
from envkiln.spec.source import Source

_CODE = "/build/src"

Commands = list[list[str]]


@dataclass(frozen=True)
class SourceWriter:
    cell: Cell
    lock: Lock
    installed: list[Deb]
    context: Context
    cache: Cache

    def step(self, locked: LockedSource) -> Run:
        _, source = source_named(self.cell, locked.name)
        own = Mount(f"{folder_of(self.cell)}/source-{locked.name}")
        mounts = [SCRIPTS, own, *[MICROMAMBA] * bool(locked.conda)]
        script = f"{SCRIPTS.target}/builders/{source.builder}.sh"
        if source.script:
            script = self._beside(own, "script.sh", source.script)
        paragraphs = [
            lines([["start_build"], *self._tools(locked, own)]),
            lines(self._code(locked, source, mounts)),
            [f"export {name}={shlex.quote(value)}" for name, value in self._variables(locked, source).items()],
            lines([["build", locked.name, script, *source.args]]),
        ]
        self.context.add_script(f"{own.source}/build.sh", ["\n\n".join("\n".join(each) for each in paragraphs if each)])
        commands = [["bash", f"{own.target}/build.sh"]]
        return Run(f"{locked.name}, from source", commands, list(dict.fromkeys(mounts)), downloads=True)

    def _beside(self, own: Mount, name: str, text: str) -> str:
        self.context.add(f"{own.source}/{name}", text)
        return f"{own.target}/{name}"

    def _tools(self, locked: LockedSource, own: Mount) -> Commands:
        commands, python = [], python_of(self.cell, self.lock)
        if debs := debian_closure(locked.apt, self.lock.debian, self.installed):
            commands.append(["debian", self._beside(own, "debian.txt", debian_list(debs)), self.lock.date or ""])
        for deb in locked.nvcc.debs if locked.nvcc else ():
            commands.append(["unpack_debian", deb.path, deb.sha256, self.lock.date or ""])
        if locked.conda:
            listed = self._beside(own, "conda.txt", conda_list(self.cell, locked.conda))
            commands.append(["conda", TOOLCHAIN_PREFIX, listed])
        if locked.pypi:
            listed = self._beside(own, "requirements.txt", wheel_list(locked.pypi))
            commands.append(["python_tools", python.interpreter, python.site_packages, listed, *indexes_of(self.cell)])
        return commands

    def _code(self, locked: LockedSource, source: Source, mounts: list[Mount]) -> Commands:
        """Adds what the commands read to `mounts`."""
        commands, local = self._fetching(locked, source), overlay_of(source)
        if commands and source.only:
            commands.append(["keep_only", *(path.strip("/") for path in source.only)])
        if not commands:
            local = (local_code(source) if source.path else self._local_commit(locked, source)) | local
        copying, copies = self.context.copying(locked.name, local, _CODE)
        patches = [self.context.share(each.as_path().name, {"": read_file(each.as_path())}) for each in source.patches]
        mounts += [*copies, *patches]
        return [*commands, *copying, *(["apply_patch", patch.target] for patch in patches)]

    def _fetching(self, locked: LockedSource, source: Source) -> Commands:
        if sdist := locked.sdist:
            python = python_of(self.cell, self.lock).interpreter
            return [["take_sdist", python, sdist.name, sdist.file, sdist.sha256, *indexes_of(self.cell)]]
        if locked.tarball and source.url:
            return [["take_tarball", redacted(source.url), locked.tarball.sha256]]
        if locked.debian:
            return [["take_debian_source", locked.debian.path, locked.debian.sha256, self.lock.date or ""]]
        if locked.commit and source.git and not is_local(source.git):
            return [["take_commit", redacted(source.git), locked.commit]]
        return []

    def _local_commit(self, locked: LockedSource, source: Source) -> Tree:
        with self.cache.in_use(), self.cache.scratch() as scratch, Spool(scratch) as spool:
            tree = fetched_code(None, source.git, locked.commit, source.only, Fetcher(self.cache, Reporter()), spool)
            files = {path: entry for path, entry in tree.items() if entry.kind == "file"}
            return tree | {path: file(entry.read(), executable=entry.mode & 0o100) for path, entry in files.items()}

    def _variables(self, locked: LockedSource, source: Source) -> dict[str, str]:
        variables: dict[str, str] = {"PREFIX": source.prefix or "/usr/local", "CONDA_PREFIX": "/nonexistent"}
        # A build against none of the image's packages must not find their headers and libraries.
        if image_packages_of(self.cell, source, self.lock) or self.cell.spec.base_python:
            python = python_of(self.cell, self.lock)
            variables |= {
                "CONDA_PREFIX": conda_prefix(self.cell),
                "PYTHON": python.interpreter,
                "SITE_PACKAGES": f"{python.prefix}/{python.site_packages}",
                "PYTHONPATH": f"{TOOLCHAIN_PREFIX}/{python.site_packages}",
            }
        variables |= cuda_variables(self.cell, locked.nvcc) if locked.nvcc else {}
        return variables | {name: value for name, value in source.env.items() if value is not None}
