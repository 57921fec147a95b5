"""The context and helpers for the functions that turn one recipe into a layer's files."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from envkiln.base.archives.entry import EPOCH, FOLDER, Entry, Tree
from envkiln.base.archives.folder import read_changes, write_folder
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import stacked
from envkiln.base.errors import EnvkilnError, Origin, shown
from envkiln.base.owner_marks import marked_owner
from envkiln.base.platforms import Platform
from envkiln.base.progress import Reporter
from envkiln.base.secrets import hide, redacted
from envkiln.image.loan import Loan
from envkiln.image.oci import Blob
from envkiln.image.unpacked import Root, Unpacked
from envkiln.layers.cached import CachedLayer
from envkiln.layers.cores import Cores
from envkiln.model.editions import Edition
from envkiln.model.paths import SYSTEM_PATH
from envkiln.plan.recipes import Recipe
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.interface import SUPPLIED, Mount, Sandbox
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher

_LOG_LINES_SHOWN = 20
_ERROR = re.compile(r"\b[Ee]rror(:| at )")


@dataclass
class LayerFiles:
    """A layer's files, grouped by the package that provides them. If two packages have a path, the later one wins."""

    parts: Mapping[str, Tree]
    env: dict[str, str] = field(default_factory=dict)

    @cached_property
    def tree(self) -> Tree:
        return next(iter(self.parts.values())) if len(self.parts) == 1 else stacked(self.parts.values())


class CommandFailed(EnvkilnError):
    def __init__(self, what: str, status: int, log: Path, hint: str, origin: Origin | None) -> None:
        self.status = status
        self.log = log.read_text(errors="replace")
        lines = self.log.splitlines()
        earlier, last = lines[:-_LOG_LINES_SHOWN], lines[-_LOG_LINES_SHOWN:]
        # pip and make print pages of output after the real error, so also show the first error line.
        first = next((number for number, line in enumerate(earlier) if _ERROR.search(line)), None)
        tail = "".join(f"\n  {line}" for line in (last if first is None else [*earlier[first:][:5], "…", *last]))
        cause = f"{what} failed with status {status}:{tail}"
        super().__init__(cause, hint=f"{hint}; the whole log is {shown(log)}", origin=origin)


class LowerLayers(Protocol):
    """The interface for getting the layers that a recipe depends on. Each layer is built on demand."""

    def layer(self, recipe: Recipe) -> CachedLayer: ...

    def unpacked(self, recipe: Recipe) -> Unpacked: ...

    def outline(self, recipe: Recipe) -> Tree: ...

    def root(self, recipes: Sequence[Recipe]) -> Root: ...

    def loans_under(self, recipe: Recipe) -> tuple[Loan, ...]: ...


class Inspection(Protocol):
    """An observer of a layer's files as they are packed, so that the layer needn't be unpacked to inspect it."""

    def see(self, path: str, entry: Entry, chunks: Iterator[bytes]) -> None: ...

    def see_hard_link(self, path: str, first: str) -> None: ...

    def keep(self, blob: Blob) -> None: ...


@dataclass(frozen=True)
class Watchers:
    """Callbacks that let the audit and the upload start on a layer while the build is still running."""

    inspection: Callable[[Recipe], Inspection | None] = lambda _: None
    layer_made: Callable[[Blob], None] = lambda _: None
    """A callback for each finished layer that contains only packages. Other layers are not reported."""


@dataclass
class Job:
    recipe: Recipe
    lower: LowerLayers
    fetcher: Fetcher
    cache: Cache
    reporter: Reporter
    cores: Cores
    platform: Platform
    scratch: Path
    spool: Spool

    @property
    def edition(self) -> Edition:
        return self.recipe.edition

    @cached_property
    def tmp(self) -> Path:
        """The host folder that sandboxed commands see as /tmp."""
        return self.folder(0o1777)

    def folder(self, mode: int = 0o755) -> Path:
        (path := Path(tempfile.mkdtemp(dir=self.scratch))).chmod(mode)
        return path

    def sandbox(self, root: Path, env: Mapping[str, str] | None = None) -> Sandbox:
        for name, value in (env or {}).items():
            if self.edition.is_secret(name, value):
                hide(value, f"${{{name}}}")
        kind, mounts = sandbox_kind(self.cache), [Mount(self.tmp, "/tmp")]
        variables = {"PATH": SYSTEM_PATH, "SOURCE_DATE_EPOCH": str(EPOCH), **self.edition.makers.env, **(env or {})}
        return Sandbox(kind, root, variables, mounts, building=True, platform=self.platform)

    def run(self, sandbox: Sandbox, command: Sequence[str], *, what: str, hint: str, at: object = None) -> None:
        with tempfile.TemporaryFile(dir=self.scratch) as output:
            status = sandbox.run(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, stop=self.fetcher.stop
            )
            if status:
                output.seek(0)
                (log := self.cache.entry("logs", f"{self.recipe.key[:16]}.log")).parent.mkdir(exist_ok=True)
                log.write_text(redacted(output.read().decode(errors="replace")))
                raise CommandFailed(what, status, log, hint, getattr(at, "origin", None))

    def changes(
        self,
        sandbox: Sandbox,
        below: Tree,
        command: Sequence[str],
        *,
        what: str,
        hint: str,
        at: object = None,
        made: Tree | None = None,
    ) -> Tree:
        """Run `command` in the sandbox and return the files that it changed. The folders in `made` are created first.

        If the sandbox doesn't emulate owners, files that the lower layers (`below`) already had keep their owners.
        """
        sandbox, own = replace(sandbox, changes=(written := self.folder())), (sandbox.uid, sandbox.gid)
        if made:
            written.rmdir()
            write_folder(written, made, marked=True)
        self.run(sandbox, command, what=what, hint=hint, at=at)
        links = sandbox.link_owners

        def owned(path: str, entry: Entry) -> Entry:
            old = below.get(path, FOLDER)
            if not sandbox.shows_owners:
                uid, gid = old.uid, old.gid
            elif entry.kind == "link":
                uid, gid = links.get(path, own)
            else:
                uid, gid = marked_owner(written / path) or own
            return replace(entry, uid=uid, gid=gid)

        return {path: owned(path, entry) for path, entry in read_changes(written).items() if path not in SUPPLIED}

    def supply(self, script: str, name: str) -> str:
        """Copy one of the edition's scripts into the sandbox's /tmp, and return its path in the sandbox."""
        shutil.copyfile(self.edition.path(script), self.tmp / name)
        return f"/tmp/{name}"
