"""Lists the files to copy from a local folder into an image, applying ignore files, `include` and `exclude`.

docs/reference/matrix.md gives the rule. Subfolders that are left out are not opened.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple, cast

from envkiln.base.archives.entry import FOLDER, NEVER_COPIED, Tree, link, parents
from envkiln.base.archives.folder import read_file
from envkiln.base.archives.trees import only_these
from envkiln.base.errors import InputError, shown
from envkiln.base.file_memory import FileMemory
from envkiln.base.formatting import listed
from envkiln.base.hashing import fingerprint
from envkiln.model.copy_rules import CopyRules, FileKind
from envkiln.model.editions import Edition, editions
from envkiln.spec.copying.ignoring import GITIGNORE, Ignoring, ignoring_at
from envkiln.spec.copying.patterns import NO_MATCH, Patterns
from envkiln.spec.language.document import Text

LAYOUT_MARK = ".envkiln-inputs"
"""The name of a subfolder that marks an OCI layout as written by envkiln."""
Reason = Literal["credentials", "envkiln's outputs", "environments and caches", "ignored", "excluded"]
_FIRST_EDITION_WITH_THE_RULE = 3
_TAKEN_BY_EARLIER_EDITIONS = ("ignored", "environments and caches")
_BYTES_LOOKED_AT = 16 << 10


@dataclass
class Copy:
    tree: Tree = field(default_factory=dict)
    left_out: dict[str, Reason] = field(default_factory=dict)
    watched: list[str] = field(default_factory=list)
    """The paths that decided what is copied from the folder. If none of them changes, the copy is still the same."""


class _Place(NamedTuple):
    """A subfolder that the folder walk has yet to read, with the ignore and `include` state that applies inside it."""

    prefix: str
    ignoring: Ignoring
    included_by: int = NO_MATCH
    reason: Reason | None = None
    """The reason that the folder is left out. Such a folder is entered only to find files that `include` names."""


@dataclass(frozen=True)
class CopiedFolder:
    named: Text
    edition: Edition
    exclude: Sequence[str] = ()
    include: Sequence[str] = ()
    only: Sequence[str] = ()
    """The paths in a source's `only` key. They are named explicitly, so they are copied even if they are ignored."""
    is_python_project: bool = False
    known: FileMemory | None = None

    @cached_property
    def copy(self) -> Copy:
        top, copy = self.named.as_path(), Copy()
        if (top / LAYOUT_MARK).exists():
            hint = "name the folders that you want, or build with another --output"
            raise InputError(f"{shown(top)} contains the built images", hint=hint, origin=self.named.origin)
        ignoring, copy.watched = ignoring_at(top, self.named.origin.file)
        pending = [_Place("", ignoring)]
        for place in pending:
            copy.watched.append(folder := f"{top}/{place.prefix}")
            for child in list(os.scandir(folder)):
                if inner := self._visit(child, place, copy):
                    pending.append(inner)
        self._settle_folders(copy)
        return copy

    def checked(self, keys: str) -> Copy:
        """Return the files to copy from the folder, or raise InputError if the selection would surprise the user.

        That happens if only dotfiles remain, or if an old edition would copy files that newer editions leave out.
        `keys` is text for the hint, which says where in the matrix to put `include` and `exclude`.
        """
        copy, folder, origin = self.copy, shown(self.named.as_path()), self.named.origin
        # An existing lock must never silently produce a different image, except to stop a leak. So ask the user.
        undecided = sorted(path for path, reason in copy.left_out.items() if reason in _TAKEN_BY_EARLIER_EDITIONS)
        if undecided and not self.edition.copying:
            cause = f"{folder} has files that edition {self.edition.number} copies and later ones leave out"
            hint = f"list them under `exclude` or `include` {keys}, or run `envkiln lock --upgrade`"
            raise InputError(f"{cause}: {listed(undecided)}", hint=hint, origin=origin)
        lost = sorted(path for path, reason in copy.left_out.items() if reason != "excluded" and not _is_hidden(path))
        if lost and all(_is_hidden(path) for path, entry in copy.tree.items() if entry.kind != "folder"):
            cause = f"{folder} would be copied with nothing but dotfiles, since these are left out: {listed(lost)}"
            raise InputError(cause, hint=f"name what you want under `include` {keys}", origin=origin)
        return copy

    @property
    def summary(self) -> str:
        """Return one line that lists what was left out and which patterns match nothing, or "" if there is nothing to
        say.
        """
        by_reason: dict[str, list[str]] = {}
        for path, reason in sorted(self.copy.left_out.items(), key=lambda item: (item[0].count("/"), item[0])):
            by_reason.setdefault(reason, []).append(path)
        parts = [f"{listed(paths, 3)} ({reason})" for reason, paths in sorted(by_reason.items())]
        unmatched = {"exclude": self._exclude.unmatched, "include": self._include.unmatched}
        doubts = [f"nothing matches {listed(lines)} under `{key}`" for key, lines in unmatched.items() if lines]
        folder = "the current folder" if (name := shown(self.named.as_path())) == "." else f"{name}/"
        text = "; ".join([*parts, *doubts])
        return text and f"{'not copied from' if parts else 'in'} {folder}: {text}"

    def _visit(self, child: os.DirEntry[str], place: _Place, copy: Copy) -> _Place | None:
        """Add a directory entry to the files to copy, or record in `copy` why it is left out.

        Return the entry if it is a subfolder that must be read too, and otherwise None.
        """
        path, is_folder = place.prefix + child.name, child.is_dir(follow_symlinks=False)
        if child.name == GITIGNORE:
            copy.watched.append(child.path)
        if self._is_never_taken(child) or not self._is_wanted(path):
            return None
        ignoring = place.ignoring.at(child.name, is_folder)
        if path in self._named_inside and ignoring.is_all_ignored:
            ignoring = Ignoring(reads_files=False)
        included_by = max(place.included_by, self._include.last_match(path, is_folder))
        reason = self._reason(child, path, place, ignoring, self._include.selects(included_by), copy)
        if reason:
            if is_folder and self._must_look_inside(Path(child), path, reason, ignoring):
                inherited = None if reason == "ignored" else reason
                return _Place(f"{path}/", ignoring.inside(child.path), included_by, inherited)
            copy.left_out[f"{path}/" if is_folder else path] = reason
        elif is_folder:
            copy.tree[path] = FOLDER
            return _Place(f"{path}/", ignoring.inside(child.path), included_by)
        elif child.is_symlink() or child.is_file():
            copy.tree[path] = link(os.readlink(child)) if child.is_symlink() else read_file(Path(child))
            copy.watched.append(child.path)
        return None

    def _reason(
        self, child: os.DirEntry[str], path: str, place: _Place, ignoring: Ignoring, is_included: bool, copy: Copy
    ) -> Reason | None:
        is_folder, rules = child.is_dir(follow_symlinks=False), self._rules
        if self._exclude.matches(path, is_folder):
            return "excluded"
        if path in self._named_inside or self._include_by_name.matches(path, is_folder):
            return None
        if place.reason == "credentials" or self._credentials.matches(path, is_folder):
            return "credentials"
        if place.reason == "envkiln's outputs" or self._outputs.matches(path, is_folder):
            return "envkiln's outputs"
        if is_folder and self._is_our_folder(child):
            return "envkiln's outputs"
        if is_folder and not is_included and _has_one_of(child, rules.marks_of_environments):
            return "environments and caches"
        reason = None if is_included else place.reason or ("ignored" if ignoring.is_ignored else None)
        # Older editions copy ignored files, so for them the contents of an ignored file must be checked too.
        if child.is_file(follow_symlinks=False) and not (reason and self.edition.copying):
            read = partial(self._kind_by_contents, child.path)
            if found := self.known.answer(child.path, self._question, read) if self.known else read():
                copy.watched.append(child.path)
                return cast(Reason, found)
        return reason

    def _kind_by_contents(self, path: str) -> str:
        with open(path, "rb", buffering=0) as stream:
            start = stream.read(_BYTES_LOOKED_AT)
        return next((found for found, regex in self._by_contents.items() if regex.match(start)), "")

    @cached_property
    def _question(self) -> str:
        return fingerprint([regex.pattern.decode() for regex in self._by_contents.values()])[:12]

    def _must_look_inside(self, folder: Path, path: str, reason: Reason, ignoring: Ignoring) -> bool:
        if reason == "excluded":
            return False
        if any(named.startswith(f"{path}/") for named in self._named_inside):
            return True
        if reason != "ignored":
            return self._include.may_match_below(path, by_name=True)
        # For an older edition, `checked` complains about ignored files. Look inside, so that envkiln's own build/
        # folder is recognized as output and causes no complaint.
        may_be_ours = not self.edition.copying and (folder / "oci" / LAYOUT_MARK).exists()
        return may_be_ours or not ignoring.is_all_ignored or self._include.may_match_below(path)

    def _is_never_taken(self, child: os.DirEntry[str]) -> bool:
        """Return whether a file or folder, such as `.git`, is never copied into an image under any edition.

        Such entries are skipped without being reported.
        """
        if child.name in NEVER_COPIED or not self.is_python_project:
            return child.name in NEVER_COPIED
        was_generated = (
            not self.edition.copying and child.is_dir() and _has_one_of(child, ("pyvenv.cfg", "CACHEDIR.TAG"))
        )
        return was_generated or child.name.endswith(".egg-info")

    def _is_our_folder(self, folder: os.DirEntry[str]) -> bool:
        rules = self._rules
        if folder.name == "locks" and any(Path(folder).glob("*/*py3*.json")):
            return True
        is_beside = folder.name in rules.beside_a_layout and any(Path(folder).parent.glob(f"*/{LAYOUT_MARK}"))
        return is_beside or _has_one_of(folder, rules.marks_of_outputs)

    def _settle_folders(self, copy: Copy) -> None:
        """Remove from `copy` each folder whose files were all left out, because a clean clone would not have it."""
        if self.edition.copying:
            top = self.named.as_path()
            emptied = [path for path, entry in copy.tree.items() if entry is FOLDER and os.listdir(f"{top}/{path}")]
        else:
            ours = (path for path, reason in copy.left_out.items() if reason == "envkiln's outputs")
            # Images of older editions contain such empty folders, so remove only those that envkiln itself created.
            emptied = [path for one in ours for path in parents(one.rstrip("/"))]
        for path in emptied:
            copy.tree.pop(path, None)
        copy.tree |= {parent: FOLDER for path in copy.tree for parent in parents(path)}

    @cached_property
    def _rules(self) -> CopyRules:
        rules = self.edition.copying or editions()[_FIRST_EDITION_WITH_THE_RULE].copying
        assert rules
        return rules

    @cached_property
    def _named_inside(self) -> set[str]:
        return {path.strip("/") for path in self.only}

    @cached_property
    def _is_wanted(self) -> Callable[[str], bool]:
        return only_these(self.only)

    @cached_property
    def _exclude(self) -> Patterns:
        return Patterns.of_a_matrix(self.exclude)

    @cached_property
    def _include(self) -> Patterns:
        return Patterns.of_a_matrix(self.include)

    @cached_property
    def _include_by_name(self) -> Patterns:
        """Return the `include` patterns that have no wildcards.

        A credential file or one of envkiln's own outputs is copied into an image only if such a pattern names it.
        """
        return Patterns.of_a_matrix(line for line in self.include if not re.search(r"[*?\[]", line))

    @cached_property
    def _credentials(self) -> Patterns:
        return Patterns.of_git(self._rules.credentials.names)

    @cached_property
    def _outputs(self) -> Patterns:
        return Patterns.of_git(self._rules.outputs.names)

    @cached_property
    def _by_contents(self) -> dict[Reason, re.Pattern[bytes]]:
        kinds: dict[Reason, FileKind] = {
            "credentials": self._rules.credentials,
            "envkiln's outputs": self._rules.outputs,
        }
        return {reason: re.compile("|".join(kind.contents).encode()) for reason, kind in kinds.items()}


def _has_one_of(folder: os.DirEntry[str], marks: Sequence[str]) -> bool:
    return any(os.access(f"{folder.path}/{mark}", os.F_OK) for mark in marks)


def _is_hidden(path: str) -> bool:
    return "/." in f"/{path}"
