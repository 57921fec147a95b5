"""An environment as it grows, while a stage's instructions are read in order.

Packages, sources and downloads lie below all steps, so a command may be lifted to them only if no earlier step matters
to it. What later lines do is not yet known then. So lifting is hopeful: a line that shows an earlier command to have
been lifted wrongly adds it to `Reading.regrets`, and the Dockerfile is read again with that command as a step.
"""

import fnmatch
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from envkiln.base.errors import InputError, Origin
from envkiln.base.versions import major
from envkiln.lock.importing.dockerfile.drafting.shell import Key
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import StageVariables, is_known
from envkiln.model.paths import CONDA_PREFIX
from envkiln.spec.imported.lines.declared import Note


class Said(NamedTuple):
    """A value for the matrix, with the Dockerfile's line that it comes from."""

    value: Any
    line: int


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(one: str, other: str) -> bool:
    """Whether one path holds the other. The first may be a glob."""
    return all(map(fnmatch.fnmatchcase, filter(None, other.split("/")), filter(None, one.split("/")))) or (
        is_within(one, other) or is_within(other, one)
    )


@dataclass
class BuildInProgress:
    """The commands that have run in a checkout or a copied folder. They are a source once the last one installs."""

    name: str = ""
    script: list[str] = field(default_factory=list)
    commands: set[Key] = field(default_factory=set)
    is_installed: bool = False


@dataclass(eq=False)
class Placed:
    """Something at a path of the image. Wheels that were only built to be installed never get there."""

    path: str
    kind: Literal["copy", "text", "link", "folder", "download", "checkout", "wheels"]
    line: int
    keys: dict[str, Any] = field(default_factory=dict)
    """Its keys under `files` or `sources`."""
    host: Path | None = None
    is_folder: bool = False
    may_be_a_file: bool = False
    """Whether it is missing, and goes into the folder at its path if it turns out to be a file."""
    made_by: set[Key] = field(default_factory=set)
    """The commands that must be steps if it can't be lifted after all."""
    build: "BuildInProgress | None" = None
    after_steps: int = 0
    is_read: bool = False
    is_spent: bool = False
    """Whether a locked input stands for what was built in it or run from it, so that no step may use it."""
    leaves: dict[str, Path] = field(default_factory=dict)
    """What a copied folder holds, by the path in it."""
    requirements: list[Said] = field(default_factory=list)

    @property
    def spent_by(self) -> set[Key]:
        return self.build.commands if self.build else self.made_by

    @property
    def contents(self) -> dict[str, object]:
        """Return each of its files in the image, with a value that is the same for the same file."""
        if self.is_below_steps or self.kind == "folder":
            return {}
        return {f"{self.path.rstrip('/')}/{path}": host for path, host in self.leaves.items()} or {
            self.path: self.host or self
        }

    @property
    def is_below_steps(self) -> bool:
        return self.kind in ("download", "checkout", "wheels")


@dataclass(eq=False)
class DraftStep:
    line: int
    script: str
    workdir: str = "/"
    user: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    """Those that the Dockerfile has set by its line."""
    secrets: list[str] = field(default_factory=list)
    network: bool = False
    reads: list[Placed] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)
    """The paths that it names, and so may change."""
    folders: list[str] = field(default_factory=list)
    """Where it runs programs that may change any file around them."""
    is_opaque: bool = False
    """Whether it runs a program that may touch any path."""
    words: str = ""
    """Its commands, with their variables filled in."""


@dataclass
class InlinedStage:
    """A stage whose steps run in this image, since `COPY --from` takes what they make."""

    closing: DraftStep
    leftovers: list[str]
    links: list[str]
    """The links to the cell's Python."""
    folders: list[str]
    """The image's own empty folders that lie among the leftovers."""
    copies: list[tuple[str, str, bool]] = field(default_factory=list)
    """Each has a source, a destination, and whether a file goes into that as into a folder."""


@dataclass
class PythonPackages:
    """What the one Python environment of a stage holds."""

    version: Said | None = None
    pip: list[Said] = field(default_factory=list)
    conda: list[Said] = field(default_factory=list)
    channels: list[Said] = field(default_factory=list)
    indexes: list[Said] = field(default_factory=list)
    overrides: list[Said] = field(default_factory=list)
    excluded: list[Said] = field(default_factory=list)
    dependencies_of: list[Said] = field(default_factory=list)
    builds: dict[str, Said] = field(default_factory=dict)
    file: Said | None = None
    """The keys of `from`."""
    tools: list[Said] = field(default_factory=list)
    """Installers that are needed only if something still runs them."""
    tool_paths: dict[str, str] = field(default_factory=dict)
    configured: dict[str, str] = field(default_factory=dict)
    """What `pip config` has set."""
    editable: dict[str, Key] = field(default_factory=dict)
    """The folders that Python is to import from. In the cell it imports from a copy, which nothing later changes."""
    editable_parts: dict[Path, list[Path]] = field(default_factory=dict)
    """For each such folder of this host, what had been copied of it."""
    projects_by: dict[int, Key] = field(default_factory=dict)
    """The command that installs, by its line."""
    prefixes: dict[str, int] = field(default_factory=dict)
    """The folders that stand for it, each with its line."""
    own_prefix: str = ""
    """That of the venv or the conda environment which the Dockerfile made."""
    has_conda: bool = False
    is_the_systems: bool = False
    uninstalled_by: dict[str, Key] = field(default_factory=dict)
    pulled_back: set[str] = field(default_factory=set)
    """Uninstalled projects that a later installation may have brought back."""
    options_by: dict[Key, set[str]] = field(default_factory=dict)
    """For each command that names packages, its options that would apply to the whole cell, such as `--pre`."""
    main_indexes: set[str] = field(default_factory=set)
    """The `--index-url` of each command that names packages, which is empty for the default one."""


@dataclass
class Reading:
    """What one pass over the Dockerfile finds, in all of its stages."""

    file: Path
    offline: bool
    kept: frozenset[Key]
    regrets: set[Key] = field(default_factory=set)
    notes: list[Note] = field(default_factory=list)
    missing: dict[Path, int] = field(default_factory=dict)
    secrets: dict[str, int] = field(default_factory=dict)
    run_lines: dict[int, bool] = field(default_factory=dict)
    """Whether each was lifted whole."""

    def note(self, line: int, text: str) -> None:
        if (note := Note(Origin(self.file, line), text)) not in self.notes:
            self.notes.append(note)

    def error(self, line: int, cause: str, hint: str) -> InputError:
        return InputError(cause, hint=hint, origin=Origin(self.file, line))


@dataclass
class Draft:
    line: int
    """That of the FROM which names its image."""
    image: str
    platform: str = "linux/amd64"
    own_line: int = 0
    """That of the stage's own FROM, which may name another stage."""
    keys: dict[str, Said] = field(default_factory=dict)
    """The environment's keys that have one value."""
    variables: StageVariables = field(default_factory=StageVariables)
    env_lines: dict[str, int] = field(default_factory=dict)
    lists: dict[str, list[Said]] = field(
        default_factory=lambda: {"ports": [], "volumes": [], "features": [], "certificates": []}
    )
    models: dict[str, Said] = field(default_factory=dict)
    models_by: set[Key] = field(default_factory=set)
    labels: dict[str, Said] = field(default_factory=dict)
    checks: dict[str, Said] = field(default_factory=dict)
    apt: list[Said] = field(default_factory=list)
    python: PythonPackages = field(default_factory=PythonPackages)
    usual_python: str = ""
    """The version that the image has, or that its apt would install."""
    has_python: bool = False
    may_have_python: bool = False
    """Whether its base is unknown. Then it has one if the Dockerfile uses Python without installing it."""
    has_nvcc: bool = False
    cudnn: Said | None = None
    inherited_command: bool = False
    run_lines: set[int] = field(default_factory=set)
    """The RUN lines that this image depends on, also those of other stages."""
    placed: list[Placed] = field(default_factory=list)
    builds: dict[str, Said] = field(default_factory=dict)
    started_builds: list[BuildInProgress] = field(default_factory=list)
    accounts: dict[str, Said] = field(default_factory=dict)
    users: dict[str, tuple[int, int, str]] = field(default_factory=lambda: {"root": (0, 0, "/root")})
    groups: dict[str, int] = field(default_factory=lambda: dict(command_table().groups))
    lone_groups: dict[str, Key] = field(default_factory=dict)
    """Groups that were added, and are not yet an account's."""
    steps: list[DraftStep] = field(default_factory=list)
    prepared: dict[str, int] = field(default_factory=dict)
    """For each kind of input that can no longer be lifted, the line that is the reason."""
    folder: str = "/"
    user: str = ""
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    has_apt_lists: bool = False
    inlined: dict[int, "InlinedStage"] = field(default_factory=dict)
    """By the line of the stage's FROM."""

    @property
    def is_on_a_base(self) -> bool:
        return "base" in self.keys

    @property
    def uses_base_python(self) -> bool:
        return "base_python" in self.keys

    @property
    def cuda_build(self) -> dict[str, Any]:
        """Return the keys that give a source what a CUDA image for development has."""
        if not self.has_nvcc:
            return {}
        is_packaged = not self.is_on_a_base and major(self.keys["cuda"].value) >= 12
        return {"cuda": True} | ({"toolchain": {"conda": ["cuda-libraries-dev"]}} if is_packaged else {})

    @property
    def owner(self) -> str | None:
        """Return the UID:GID of new files, which is empty for root and None if it is not known."""
        owner = self.owner_of(self.user or "root", with_own_group=True)
        return "" if owner == "0:0" else owner

    def owner_of(self, typed: str, *, with_own_group: bool = False) -> str | None:
        user, _, group = typed.partition(":")
        account = self.account_of(user)
        uid = int(user) if user.isdecimal() else account[0] if account else None
        own = (account[1] if account else 0) if with_own_group else uid
        gid = int(group) if group.isdecimal() else self.groups.get(group) if group else own
        return None if uid is None or gid is None or max(uid, gid) > 999_999 else f"{uid}:{gid}"

    def account_of(self, user: str) -> tuple[int, int, str] | None:
        return self.users.get(user) or next((one for one in self.users.values() if str(one[0]) == user), None)

    def at(self, path: str) -> Placed | None:
        return next((one for one in reversed(self.placed) if one.path == path), None)

    def holding(self, path: str) -> list[Placed]:
        """Return what may have brought the path, the latest first."""
        return [one for one in reversed(self.placed) if is_within(path, one.path) and one.kind != "folder"]

    def below(self, folder: str) -> list[Placed]:
        return [one for one in self.placed if is_within(one.path, folder)]

    def matching(self, pattern: str) -> list[Placed]:
        """Return what a path or a glob names, and what lies below that."""
        depth = pattern.rstrip("/").count("/")
        return [one for one in self.placed if overlap(pattern, one.path) and one.path.rstrip("/").count("/") >= depth]

    def is_touched(self, path: str, since: int = 0) -> bool:
        return not is_known(path) or any(overlap(one, path) for step in self.steps[since:] for one in step.touches)

    def may_be_changed(self, path: str, since: int = 0) -> bool:
        return self.is_touched(path, since) or any(
            overlap(one, path) for step in self.steps[since:] for one in step.folders
        )

    def may_be_replaced(self, path: str) -> bool:
        """Whether a step may have removed or rewritten what was at a path."""
        rewriting = (step for step in self.steps if re.search(r"\b(rm|rmdir|mv|ln|patch|sed)\b", step.words))
        return any(overlap(one, path) for step in rewriting for one in step.touches)

    def host_path(self, path: str) -> Path | None:
        """Return the file or folder of the build context that is at this path, if no step can have changed it."""
        copies = [one for one in self.holding(path) if one.host or one.path == path or one.kind == "checkout"]
        hosts = [one.host / posixpath.relpath(path, one.path) if one.host else None for one in copies]
        found = next((place for place, host in enumerate(hosts) if not host or host.exists()), None)
        # Of several copies that lack it, the one that names it counts.
        found = next((place for place, one in enumerate(copies) if one.path == path), 0) if found is None else found
        return hosts[found] if copies and not self.may_be_changed(path, copies[found].after_steps) else None

    def is_a_folder(self, path: str) -> bool:
        if path in command_table().system_folders or path in self.python.prefixes:
            return True
        homes = (home for *_, home in self.users.values())
        if any(is_within(known, path) for known in (*homes, self.folder)):
            return True
        if any(one.is_folder or one.path != path for one in self.below(path)):
            return True
        hosts = (one.host / posixpath.relpath(path, one.path) for one in self.holding(path) if one.host)
        return any(host.is_dir() for host in hosts)

    def place(self, new: Placed) -> Placed:
        new.after_steps = len(self.steps)
        # What is put into the Dockerfile's own Python belongs into the cell's.
        for prefix in self.python.prefixes if not self.uses_base_python else ():
            if new.path.startswith(f"{prefix}/lib/python3" if prefix == "/usr/local" else f"{prefix}/"):
                new.path = CONDA_PREFIX + new.path.removeprefix(prefix)
        self.placed.append(new)
        return new

    def prepare(self, text: str, line: int, kinds: Iterable[str] = ()) -> None:
        for kind, pattern in command_table().prepares.items():
            if kind in kinds or re.search(pattern, text):
                self.prepared.setdefault(kind, line)
