"""Writes the script that builds one source, with the builders and the variables of `envkiln build`."""

import shlex
from dataclasses import dataclass

from envkiln.base.archives.entry import Tree, file
from envkiln.base.archives.folder import read_file
from envkiln.base.archives.read import is_named_as_an_archive
from envkiln.base.archives.spool import Spool
from envkiln.base.progress import Reporter
from envkiln.base.secrets import without_credentials, without_passwords
from envkiln.model.lock import CondaPackage, Deb, DebianFile, Lock, PyPIPackage, Tarball
from envkiln.model.paths import TOOLCHAIN_PREFIX
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import InstalledDebs, SourceBuild, SourceCode, Stack, UnpackedDebs
from envkiln.ship.render.context import (
    Context,
    conda_list,
    debian_list,
    folder_of,
    indexes_of,
    lines,
    packages_in,
    reading_secret,
)
from envkiln.ship.render.model import MICROMAMBA, SCRIPTS, BuildMount, Run
from envkiln.ship.render.wheels import local_file, wheel_list
from envkiln.spec.cell import Cell
from envkiln.store.cache import Cache
from envkiln.store.fetch.code import fetched_code
from envkiln.store.fetch.fetcher import fetcher_for
from envkiln.store.fetch.git import is_local

_CODE = "/build/src"

Commands = list[list[str]]


@dataclass(frozen=True)
class SourceWriter:
    cell: Cell
    lock: Lock
    installed: list[Deb]
    context: Context
    cache: Cache

    def step(self, source: SourceBuild) -> Run:
        own = BuildMount(f"{folder_of(self.cell)}/source-{source.name}")
        mounts = [SCRIPTS, own, MICROMAMBA] if packages_in(source.tools, CondaPackage) else [SCRIPTS, own]
        script = f"{SCRIPTS.target}/builders/{source.builder}.sh"
        if source.script:
            script = self._beside(own, "script.sh", without_passwords(source.script))
        variables = self._variables(source)
        secrets = [
            *source.secrets,
            *(name for name, value in variables.items() if self.cell.rules.is_secret(name, value)),
        ]
        paragraphs = [
            lines([["start_build"], *self._tools(source.tools, own, mounts)]),
            lines(self._code(source.name, source.code, mounts)),
            [f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name not in secrets],
            list(map(reading_secret, secrets)),
            lines([["build", source.name, script, *map(without_passwords, source.args)]]),
        ]
        self.context.add_script(f"{own.source}/build.sh", ["\n\n".join(map("\n".join, filter(None, paragraphs)))])
        commands = [["bash", f"{own.target}/build.sh"]]
        return Run(source.label, commands, list(dict.fromkeys(mounts)), downloads=True, secrets=secrets)

    def _beside(self, own: BuildMount, name: str, text: str) -> str:
        self.context.add(f"{own.source}/{name}", text)
        return f"{own.target}/{name}"

    def _tools(self, tools: Stack, own: BuildMount, mounts: list[BuildMount]) -> Commands:
        commands, python, date = [], python_of(self.cell, self.lock), self.lock.date or ""
        needed = (deb for tool in tools if isinstance(tool, InstalledDebs) for deb in tool.debs)
        if debs := [deb for deb in needed if deb not in self.installed]:
            commands.append(["debian", self._beside(own, "debian.txt", debian_list(debs)), date])
        for deb in (deb for tool in tools if type(tool) is UnpackedDebs for deb in tool.debs):
            commands.append(["unpack_debian", deb.path, deb.sha256, date])
        if conda := packages_in(tools, CondaPackage):
            commands.append(
                ["conda", TOOLCHAIN_PREFIX, self._beside(own, "conda.txt", conda_list(self.cell, self.lock, conda))]
            )
        if wheels := packages_in(tools, PyPIPackage):
            listed = self._beside(own, "requirements.txt", wheel_list(self.cell, wheels, self.context, mounts))
            commands.append(["python_tools", python.interpreter, python.site_packages, listed, *indexes_of(self.cell)])
        return commands

    def _code(self, name: str, code: SourceCode, mounts: list[BuildMount]) -> Commands:
        """Return the commands that fetch and patch a source's code, and add the mounts that they need to `mounts`."""
        commands, local = self._fetching(code), code.local
        if not commands:
            local = self._on_this_host(code) | local
        elif code.only:
            commands.append(["keep_only", *(path.strip("/") for path in code.only)])
        copying, copies = self.context.copying(name, local, _CODE)
        paths = (patch.as_path() for patch in code.patches)
        patches = [self.context.share(path.name, {"": read_file(path)}) for path in paths]
        mounts += [*copies, *patches]
        return [*commands, *copying, *(["apply_patch", patch.target] for patch in patches)]

    def _fetching(self, code: SourceCode) -> Commands:
        match code.archive:
            case PyPIPackage() as sdist if not local_file(self.cell, sdist):
                python = python_of(self.cell, self.lock).interpreter
                return [["take_sdist", python, sdist.name, sdist.file, sdist.sha256, *indexes_of(self.cell)]]
            case Tarball() as tarball if code.url and not code.url.startswith("file:"):
                if not is_named_as_an_archive(tarball.file):
                    # Only the file's content shows whether to unpack it, so fetch it on this host and copy it instead.
                    return []
                return [["take_tarball", without_credentials(code.url), tarball.sha256]]
            case DebianFile() as upstream:
                return [["take_debian_source", upstream.path, upstream.sha256, self.lock.date or ""]]
        if code.commit and code.git and not is_local(code.git):
            return [["take_commit", without_credentials(code.git), code.commit]]
        return []

    def _on_this_host(self, code: SourceCode) -> Tree:
        if not (code.commit or code.archive):
            return {}
        fetcher = fetcher_for(self.cell, self.cache, Reporter(), self.lock)
        with self.cache.in_use(), self.cache.scratch() as scratch, Spool(scratch) as spool:
            tree = fetched_code(code.archive, code.git, code.commit, code.only, fetcher, spool)
            files = {path: entry for path, entry in tree.items() if entry.kind == "file"}
            return tree | {path: file(entry.read(), executable=entry.mode & 0o100) for path, entry in files.items()}

    def _variables(self, source: SourceBuild) -> dict[str, str]:
        first = {name: source.env[name] for name in ("PREFIX", "CONDA_PREFIX")}
        variables = first | source.python_env | dict(source.env)
        # This stage has all of the image's packages, so hide their headers from a build that doesn't use them.
        if not (source.against or source.python) and variables["CONDA_PREFIX"] == self.cell.conda_prefix:
            variables["CONDA_PREFIX"] = "/nonexistent"
        return variables
