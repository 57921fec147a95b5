"""Plans an image's top layers: the user's files, local projects and `run` steps.

docs/guides/code.md has the reasons.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from packaging.utils import canonicalize_name

from envkiln.base.archives.entry import FOLDER, Tree, parents
from envkiln.base.archives.hashing import described
from envkiln.base.archives.trees import resolved, within
from envkiln.base.errors import suggest
from envkiln.base.hashing import fingerprint
from envkiln.model.paths import CONDA_SCRIPT
from envkiln.plan.projects import ProjectPlanner
from envkiln.plan.recipes import FilesLayer, OwnFiles, Python, Stack
from envkiln.plan.splitting import Share, shares_of
from envkiln.plan.steps import StepPlanner
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.local_inputs import LocalInputs

_LIBRARY = re.compile(r"\.so[.\d]*$")


@dataclass(frozen=True)
class FilesPlanner:
    """A planner that puts each file just below the first `run` step that reads it, and all other files on top."""

    cell: Cell
    local: LocalInputs
    projects: Sequence[ProjectPlanner]
    system: Stack
    """The layers whose folders and symlinks the user's files must preserve."""
    python: Python

    @cached_property
    def settings(self) -> Stack:
        """The layer with the cell's accounts, and the user's files that ldconfig or conda's scripts read.

        Before edition 3 it has all of the user's files.
        """
        spec, tree = self.cell.spec, self._with_folders(self._settings)
        folders = (posixpath.normpath(spec.workdir).strip("/"),) if spec.workdir else ()
        if not (tree or spec.accounts or folders):
            return ()
        label = "files: accounts and settings" if self.cell.rules.own_layers else "files"
        return (FilesLayer(label, self.cell.rules, tree, self._hash(tree), spec.accounts, folders, self.system),)

    def on(self, stack: Stack, steps: StepPlanner, most: int) -> Stack:
        """Return the layers `stack` with the user's files, local projects and `run` steps added on top.

        `most` limits the number of layers for each group of files, such as code or large files.
        """
        run, below = self.cell.spec.run, (*self.system, *self.settings)
        waiting, projects, laid = self._waiting, list(self.projects), Tree()
        for number, step in enumerate([*run, None], start=1):
            paths, names = self._named(step.reads) if step and step.reads is not None else (None, None)
            now = [path for path in waiting if paths is None or not paths.isdisjoint(["", path, *parents(path)])]
            seen = [one for one in projects if names is None or one.built.name in names]
            # Skip files that are in the settings layer, but only before step 1, since a step may overwrite them.
            added = self._stage(
                [one for one in now if number > 1 or one not in self._settings], seen, laid, below, most
            )
            stack += added
            if step:
                stack += (steps.step(number, step, stack),)
                below += (*added, stack[-1])
                waiting, projects = sorted({*waiting} - {*now}), [one for one in projects if one not in seen]
                laid |= self._with_folders(now)
        return stack

    def _stage(self, paths: list[str], projects: list[ProjectPlanner], laid: Tree, below: Stack, most: int) -> Stack:
        if not (rules := self.cell.rules.own_layers):
            return ()
        shares = shares_of({path: self.local.files[path] for path in paths}, rules, most)
        of_projects = [project.layers(below, most) for project in projects]
        return (
            *(layer for large, _ in of_projects for layer in large),
            *(self._layer(share, laid, below) for share in shares if share.is_large),
            *(layer for _, small in of_projects for layer in small),
            *(self._layer(share, laid, below) for share in shares if not share.is_large),
        )

    def _layer(self, share: Share, laid: Tree, below: Stack) -> OwnFiles:
        # A step may have changed the owner of a folder from an earlier layer. A plain `FOLDER` keeps that owner.
        tree = {path: FOLDER if path in laid else entry for path, entry in self._with_folders(share.paths).items()}
        label = f"files: {share.name}" if share.name else "files"
        python = self.python if any(map(self.python.compiles, within(self.python.prefix.strip("/"), tree))) else None
        hashes = self.local.hashes
        return OwnFiles(label, self.cell.rules, tree, hashes, self._hash(tree), below, share.is_large, python)

    @cached_property
    def _waiting(self) -> list[str]:
        """The paths from `files` that may go above the layer that ldconfig and conda's scripts generate.

        Non-empty folders are omitted, and are added with their contents.
        """
        if not (rules := self.cell.rules.own_layers):
            return []
        occupied = {parent for path in self.local.files for parent in parents(path)}
        return [path for path in self.local.files if path not in occupied and path not in rules.edited_by_the_state]

    @cached_property
    def _settings(self) -> set[str]:
        files, rules = self.local.files, self.cell.rules.own_layers
        # A conda activation script may read any file, so with one of those every file counts as a setting.
        if not rules or any(map(CONDA_SCRIPT.fullmatch, files)):
            return set(files)
        pattern = re.compile("|".join(rules.read_by_the_state))
        names_folders = any(path.startswith("etc/ld.so.conf") for path in files)
        read = {
            path
            for path in files
            if pattern.fullmatch(path) or path in rules.edited_by_the_state or (names_folders and _LIBRARY.search(path))
        }
        # ldconfig skips dangling symlinks, so include their targets, and all other symlinks, which may be on the way.
        targets = ({resolved(path, files) for path in read} - read) & files.keys()
        return read | targets | {path for path, entry in files.items() if targets and entry.kind == "link"}

    def _named(self, reads: Sequence[Text]) -> tuple[set[str], set[str]]:
        """Return the image paths and the local projects that a step's `reads` names.

        Raise an error for an entry that isn't among the cell's files or projects.
        """
        spec, paths, names = self.cell.spec, set[str](), set[str]()
        prefixes = {one.built.name: one.built.env["PREFIX"].strip("/") for one in self.projects}
        others = [*self.local.files, *(posixpath.normpath(path).strip("/") for path in spec.downloads)]
        known = {"", *others, *(parent for path in others for parent in parents(path))}
        for line in reads:
            if line.startswith("/"):
                paths.add(path := posixpath.normpath(line).strip("/"))
                names |= (inside := {name for name, prefix in prefixes.items() if _overlap(path, prefix)})
                is_in_a_download = any(folder.endswith("/") and line.startswith(folder) for folder in spec.downloads)
                is_known = bool(path in known or inside or is_in_a_download)
            else:
                names |= (
                    meant := {one for one in self.local.code if canonicalize_name(one) == canonicalize_name(line)}
                )
                is_known = bool(meant)
            if not is_known:
                nearest = suggest(line, [*(f"/{path}" for path in known), *self.local.code], listing=False)
                hint = f"{nearest} (name a path from `files`, or a local project; a step always sees the rest)"
                raise self.cell.error(f"has a step that reads {line}, which the cell doesn't add", hint=hint, at=line)
        return paths, names

    def _with_folders(self, paths: Iterable[str]) -> Tree:
        files = self.local.files
        return {one: files[one] for path in sorted(paths) for one in (*parents(path), path) if one in files}

    def _hash(self, tree: Tree) -> str:
        return fingerprint(described(tree, self.local.hashes))


def _overlap(path: str, prefix: str) -> bool:
    return prefix != "usr/local" and (path in ("", prefix, *parents(prefix)) or prefix in parents(path))
