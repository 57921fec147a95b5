"""Plans the layers of a local Python project, which is edited far more often than the rest of the image."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from envkiln.base.archives.hashing import described
from envkiln.base.hashing import fingerprint
from envkiln.model.lock import Lock
from envkiln.model.own_layers import OwnLayerRules
from envkiln.plan.recipes import ProjectPart, Recipe, RunStep, SourceBuild, Stack, StandInBuild, code_hash, stand_in_for
from envkiln.plan.splitting import Share, shares_of
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import LocalCode, LocalInputs
from envkiln.spec.pip_sources import source_of
from envkiln.spec.source_order import PYTHON_BUILDERS


@dataclass(frozen=True)
class ProjectPlanner:
    built: SourceBuild
    code: LocalCode
    replaceable: frozenset[str]
    """The project's files that the build only copies, and so can be given as placeholders.

    Empty if the spec customises how the project is built.
    """
    replaced: tuple[str, ...]
    """The paths that `files` also provides. The project omits them, so that `files` wins even from a lower layer."""
    rules: OwnLayerRules

    def layers(self, below: Stack, most: int) -> tuple[Stack, Stack]:
        """Return the layers of the project's large files, and the layers of its other files."""
        # The build's own layer has root-owned folders, which would undo a step's `chown`. So use it only if no step is
        # below.
        if self._is_one_piece and not any(isinstance(lower, RunStep) for lower in below):
            return (), (self.built,)
        gets_bytecode = bool(self.built.python and self.built.python.compiler) and "EDITABLE" not in self.built.env
        shares = shares_of(self.code.tree, self.rules, most, gets_bytecode=gets_bytecode)
        # Without placeholders every edit rebuilds the whole project, so only large files are worth separate layers.
        shares = [share for share in shares if share.is_large or (share.name and self._stand_ins)]
        parts = tuple(self._part(share, below) for share in shares)
        taken = tuple(sorted(file for part in parts for file in part.files))
        rest = replace(self._part(Share("", []), below), basis=self._whole, files=taken, is_the_rest=True)
        large = sum(share.is_large for share in shares)
        return parts[:large], (*parts[large:], replace(rest, label=self.built.label))

    def _part(self, share: Share, below: Stack) -> ProjectPart:
        hashes = self.code.hashes
        return ProjectPart(
            label=f"{share.name} of {self.built.label}",
            edition=self.built.edition,
            basis=self._stand_ins or self._whole,
            whole=self._whole,
            stand_ins=self._stand_ins,
            hashes=hashes,
            files=tuple((path, hashes[path]) for path in share.paths if self.code.tree[path].kind == "file"),
            replaced=self.replaced,
            python=self.built.python,
            below=below,
            is_bulk=share.is_large,
        )

    @cached_property
    def _is_one_piece(self) -> bool:
        has_large_files = any(entry.size >= self.rules.large_bytes for entry in self.code.tree.values())
        return not (has_large_files or self.replaceable or self.replaced)

    @cached_property
    def _whole(self) -> SourceBuild:
        """The recipe that builds the whole project, without bytecode, since each of its layers compiles its own.

        A project that needs no splitting is packed as a layer, so that another machine can build it.
        """
        python = self.built.python and replace(self.built.python, compiler=None)
        return replace(self.built, python=python, ships=self._is_one_piece)

    @cached_property
    def _stand_ins(self) -> StandInBuild | None:
        if not (paths := self.replaceable):
            return None
        tree = {path: one.holding(stand_in_for(path)) if path in paths else one for path, one in self.code.tree.items()}
        known = {path: digest for path, digest in self.code.hashes.items() if path not in paths}
        code = replace(self._whole.code, local=tree, content=code_hash(fingerprint(described(tree, known)), ()))
        values: dict[str, Any] = {field.name: getattr(self._whole, field.name) for field in fields(SourceBuild)}
        values["code"] = code
        return StandInBuild(**values, paths=paths)


def projects_among(sources: Stack, cell: Cell, lock: Lock, local: LocalInputs) -> Iterator[ProjectPlanner]:
    """Yield a planner for each local Python project that can go in the image's top layers.

    That excludes a project that another source's build needs, or that may install a conda activation script.
    """
    if not (rules := cell.rules.own_layers):
        return
    needed: set[Recipe] = {tool for built in sources if isinstance(built, SourceBuild) for tool in built.tools}
    named = [*(path for path, one in local.files.items() if one.kind != "folder"), *cell.spec.downloads]
    for built in (one for one in sources if isinstance(one, SourceBuild) and one not in needed):
        locked = next(one for one in lock.sources if one.name == built.name)
        source, code = source_of(cell, locked)[1], local.code[locked.name]
        is_local = source.builder in PYTHON_BUILDERS and not (locked.archive or locked.commit)
        if not is_local or source.replaces or code.may_activate:
            continue
        homes = tuple(f"{home.strip('/')}/" for home in (built.python and built.python.prefix, source.prefix) if home)
        replaced = sorted(path for one in named if (path := posixpath.normpath(one).strip("/")).startswith(homes))
        has_more = source.patches or source.secrets or source.args or source.toolchain or source.against or locked.apt
        yield ProjectPlanner(built, code, frozenset() if has_more else code.only_copied, tuple(replaced), rules)
