"""The draft of an environment, which grows as the instructions of a Dockerfile stage are read in order.

A command is "lifted" if it becomes a locked input, such as a package, a source or a download. Otherwise it stays a
step, which is a shell script that runs at build time. Locked inputs are installed before all steps, so a command may be
lifted only if no earlier step affects it.

A later line can show that lifting was wrong. That line adds the command to `Reading.must_be_steps`, and the Dockerfile
is read again with the command kept as a step.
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


class Traced(NamedTuple):
    """A value for the matrix, with the number of the Dockerfile line that it came from."""

    value: Any
    line: int


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(one: str, other: str) -> bool:
    """Return whether either path contains or equals the other. `one` may be a glob."""
    return all(map(fnmatch.fnmatchcase, filter(None, other.split("/")), filter(None, one.split("/")))) or (
        is_within(one, other) or is_within(other, one)
    )


@dataclass
class BuildInProgress:
    """The build commands run so far in a checkout or a copied folder. An install command turns them into a source."""

    name: str = ""
    script: list[str] = field(default_factory=list)
    commands: set[Key] = field(default_factory=set)
    is_installed: bool = False


@dataclass(eq=False)
class Placed:
    """A file, folder, link, download or checkout that the Dockerfile puts at a path in the image.

    The kind "wheels" is for files that are only built to be installed, and that never reach the image.
    """

    path: str
    kind: Literal["copy", "text", "link", "folder", "download", "checkout", "wheels"]
    line: int
    keys: dict[str, Any] = field(default_factory=dict)
    """The matrix keys to write for this file or checkout under `files` or `sources`, such as `owner` and `mode`."""
    host: Path | None = None
    is_folder: bool = False
    may_be_a_file: bool = False
    """Whether the path that a COPY reads doesn't exist yet, so that it may be either a file or a folder.

    If it turns out to be a file, it belongs inside the folder at `path`.
    """
    matrix_folder: list[str] = field(default_factory=list)
    """The pattern that keeps the matrix's folder out of this copy. `keys` has only what the Dockerfile leaves out."""
    made_by: set[Key] = field(default_factory=set)
    """The RUN commands that created this file or folder, or changed it.

    They must run as steps if the matrix can't describe the result under `files` or `sources` after all.
    """
    build: "BuildInProgress | None" = None
    after_steps: int = 0
    is_read: bool = False
    is_consumed: bool = False
    """Whether the matrix replaces this file or folder with a locked input, such as a source that is built from it.

    No step may then use the file or folder itself.
    """
    leaves: dict[str, Path] = field(default_factory=dict)
    """The host path of each file in a copied folder, keyed by its path relative to that folder."""
    requirements: list[Traced] = field(default_factory=list)

    @property
    def consumed_by(self) -> set[Key]:
        return self.build.commands if self.build else self.made_by

    @property
    def contents(self) -> dict[str, object]:
        """The image path of each file that this entry adds, mapped to its origin, such as its path on the host."""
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
    """The ARG and ENV variables that are set when the Dockerfile reaches this step."""
    secrets: list[str] = field(default_factory=list)
    network: bool = False
    reads: list[Placed] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)
    """The paths that the step mentions, and so may change."""
    folders: list[str] = field(default_factory=list)
    """The working directories of the step's unknown programs, which may change any file in them."""
    is_opaque: bool = False
    """Whether the step runs an unknown program, which may read or change any path."""
    words: str = ""
    """The step's commands, with their variables expanded."""


@dataclass
class InlinedStage:
    """An earlier Dockerfile stage whose steps run in the final image, because `COPY --from` needs what they make."""

    closing: DraftStep
    leftovers: list[str]
    links: list[str]
    """The paths of the stage's symlinks to the cell's Python prefix."""
    folders: list[str]
    """The final image's empty folders inside the paths that an earlier stage's steps leave behind (`leftovers`).

    They are recreated after those paths are deleted.
    """
    copies: list[tuple[str, str, bool]] = field(default_factory=list)
    """The `COPY --from` copies out of this stage, as (source, destination, whether the destination is a folder)."""


@dataclass
class PythonPackages:
    """The packages and installer settings of a stage's single Python environment."""

    version: Traced | None = None
    pip: list[Traced] = field(default_factory=list)
    conda: list[Traced] = field(default_factory=list)
    channels: list[Traced] = field(default_factory=list)
    indexes: list[Traced] = field(default_factory=list)
    overrides: list[Traced] = field(default_factory=list)
    excluded: list[Traced] = field(default_factory=list)
    dependencies_of: list[Traced] = field(default_factory=list)
    builds: dict[str, Traced] = field(default_factory=dict)
    file: Traced | None = None
    """The value of the environment's `from` key."""
    tools: list[Traced] = field(default_factory=list)
    """Installers such as uv and Poetry, which go into the image only if something still runs them."""
    tool_paths: dict[str, str] = field(default_factory=dict)
    configured: dict[str, str] = field(default_factory=dict)
    """The settings made with `pip config` or `poetry config`."""
    editable: dict[str, Key] = field(default_factory=dict)
    """The folder of each editable install, with its command. The cell imports from a copy, so later edits are lost."""
    editable_parts: dict[Path, list[Path]] = field(default_factory=dict)
    """The host paths that had been copied when an editable project was installed, keyed by the project's host folder.
    """
    projects_by: dict[int, Key] = field(default_factory=dict)
    """The install command on each Dockerfile line, keyed by line number."""
    prefixes: dict[str, int] = field(default_factory=dict)
    """The Python prefixes in the Dockerfile that the cell's Python replaces, each with its line number."""
    own_prefix: str = ""
    """The prefix of the venv or conda environment that the Dockerfile created."""
    has_conda: bool = False
    is_the_systems: bool = False
    uninstalled_by: dict[str, Key] = field(default_factory=dict)
    pulled_back: set[str] = field(default_factory=set)
    """Uninstalled projects that a later install may have reinstalled as dependencies."""
    options_by: dict[Key, set[str]] = field(default_factory=dict)
    """The options of each install command that would apply to the whole cell, such as `--pre`."""
    main_indexes: set[str] = field(default_factory=set)
    """The `--index-url` of each install command, with "" for the default index."""


@dataclass
class Reading:
    """The notes, missing paths and decisions that one pass over a Dockerfile collects while it is imported."""

    file: Path
    offline: bool
    kept: frozenset[Key]
    """The RUN commands that must run as steps instead of becoming locked inputs, according to earlier passes."""
    must_be_steps: set[Key] = field(default_factory=set)
    """The RUN commands that this pass over the Dockerfile found must run as steps, and can't become locked inputs.

    If any is not in `kept`, the Dockerfile is read again.
    """
    notes: list[Note] = field(default_factory=list)
    missing: dict[Path, int] = field(default_factory=dict)
    secrets: dict[str, int] = field(default_factory=dict)
    run_lines: dict[int, bool] = field(default_factory=dict)
    """A flag for each RUN line number: True if nothing of the line remains to run as a step."""

    def note(self, line: int, text: str) -> None:
        if (note := Note(Origin(self.file, line), text)) not in self.notes:
            self.notes.append(note)

    def error(self, line: int, cause: str, hint: str) -> InputError:
        return InputError(cause, hint=hint, origin=Origin(self.file, line))


@dataclass
class Draft:
    line: int
    """The line number of the FROM that names the underlying image."""
    image: str
    platform: str = "linux/amd64"
    own_line: int = 0
    """The line number of the stage's own FROM, which may name another stage."""
    keys: dict[str, Traced] = field(default_factory=dict)
    """The matrix keys of the imported environment that are not lists of packages or files, such as `base` and `cuda`.
    """
    variables: StageVariables = field(default_factory=StageVariables)
    env_lines: dict[str, int] = field(default_factory=dict)
    lists: dict[str, list[Traced]] = field(
        default_factory=lambda: {"ports": [], "volumes": [], "features": [], "certificates": []}
    )
    models: dict[str, Traced] = field(default_factory=dict)
    models_by: set[Key] = field(default_factory=set)
    labels: dict[str, Traced] = field(default_factory=dict)
    checks: dict[str, Traced] = field(default_factory=dict)
    apt: list[Traced] = field(default_factory=list)
    python: PythonPackages = field(default_factory=PythonPackages)
    usual_python: str = ""
    """The Python version that the base image has, or that its apt would install."""
    has_python: bool = False
    may_have_python: bool = False
    """Whether the base image is unknown. It is assumed to have Python if the Dockerfile uses one without installing it.
    """
    has_nvcc: bool = False
    cudnn: Traced | None = None
    inherited_command: bool = False
    run_lines: set[int] = field(default_factory=set)
    """The numbers of the RUN lines that this image depends on, including those in other stages."""
    placed: list[Placed] = field(default_factory=list)
    builds: dict[str, Traced] = field(default_factory=dict)
    started_builds: list[BuildInProgress] = field(default_factory=list)
    accounts: dict[str, Traced] = field(default_factory=dict)
    users: dict[str, tuple[int, int, str]] = field(default_factory=lambda: {"root": (0, 0, "/root")})
    groups: dict[str, int] = field(default_factory=lambda: dict(command_table().groups))
    lone_groups: dict[str, Key] = field(default_factory=dict)
    """The Unix groups that the Dockerfile created and no user belongs to yet, each with the command that created it."""
    steps: list[DraftStep] = field(default_factory=list)
    unliftable: dict[str, int] = field(default_factory=dict)
    """The kinds of RUN command (such as "apt") that can no longer become locked inputs, and must run as steps.

    Each maps to the number of the Dockerfile line that caused this.
    """
    folder: str = "/"
    user: str = ""
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    has_apt_lists: bool = False
    inlined: dict[int, "InlinedStage"] = field(default_factory=dict)
    """The other stages whose steps run in this image, keyed by the line number of their FROM."""

    @property
    def is_on_a_base(self) -> bool:
        return "base" in self.keys

    @property
    def uses_base_python(self) -> bool:
        return "base_python" in self.keys

    @property
    def cuda_build(self) -> dict[str, Any]:
        """The `sources` keys that give a build the nvcc and libraries of the stage's CUDA `devel` image, if any."""
        if not self.has_nvcc:
            return {}
        is_packaged = not self.is_on_a_base and major(self.keys["cuda"].value) >= 12
        return {"cuda": True} | ({"toolchain": {"conda": ["cuda-libraries-dev"]}} if is_packaged else {})

    @property
    def owner(self) -> str | None:
        """The UID:GID that owns new files: "" for root, or None if it is unknown."""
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

    def containing(self, path: str) -> list[Placed]:
        """Return what the Dockerfile has put at `path` or at a folder above it, such as a COPY, the latest first.

        Folders that were merely created, as by `mkdir`, are skipped.
        """
        return [one for one in reversed(self.placed) if is_within(path, one.path) and one.kind != "folder"]

    def below(self, folder: str) -> list[Placed]:
        return [one for one in self.placed if is_within(one.path, folder)]

    def matching(self, pattern: str) -> list[Placed]:
        """Return the files and folders that the Dockerfile has put at or below a path or a glob."""
        depth = pattern.rstrip("/").count("/")
        return [one for one in self.placed if overlap(pattern, one.path) and one.path.rstrip("/").count("/") >= depth]

    def is_touched(self, path: str, since: int = 0) -> bool:
        return not is_known(path) or any(overlap(one, path) for step in self.steps[since:] for one in step.touches)

    def may_be_changed(self, path: str, since: int = 0) -> bool:
        return self.is_touched(path, since) or any(
            overlap(one, path) for step in self.steps[since:] for one in step.folders
        )

    def may_be_replaced(self, path: str) -> bool:
        """Return whether a step may have removed or rewritten the file at `path`."""
        rewriting = (step for step in self.steps if re.search(r"\b(rm|rmdir|mv|ln|patch|sed)\b", step.words))
        return any(overlap(one, path) for step in rewriting for one in step.touches)

    def host_path(self, path: str) -> Path | None:
        """Return the file or folder of the build context that was copied to `path`, or None if a step may have changed
        it.
        """
        copies = [one for one in self.containing(path) if one.host or one.path == path or one.kind == "checkout"]
        hosts = [one.host / posixpath.relpath(path, one.path) if one.host else None for one in copies]
        found = next((place for place, host in enumerate(hosts) if not host or host.exists()), None)
        # If no copy has the file, use the copy whose destination is exactly this path.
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
        hosts = (one.host / posixpath.relpath(path, one.path) for one in self.containing(path) if one.host)
        return any(host.is_dir() for host in hosts)

    def place(self, new: Placed) -> Placed:
        new.after_steps = len(self.steps)
        # The cell's Python replaces the Dockerfile's, so files for the old prefix go into the cell's prefix.
        for prefix in self.python.prefixes if not self.uses_base_python else ():
            if new.path.startswith(f"{prefix}/lib/python3" if prefix == "/usr/local" else f"{prefix}/"):
                new.path = CONDA_PREFIX + new.path.removeprefix(prefix)
        self.placed.append(new)
        return new

    def block_lifting(self, text: str, line: int, kinds: Iterable[str] = ()) -> None:
        for kind, pattern in command_table().blocks_lifting.items():
            if kind in kinds or re.search(pattern, text):
                self.unliftable.setdefault(kind, line)
