"""Reads the local files that go into a cell's image, so that planning the layers needs no I/O."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envkiln.base.archives.entry import FOLDER, BadArchive, Entry, Span, Tree, file, link, parents
from envkiln.base.archives.folder import read_file
from envkiln.base.archives.hashing import described, sha256_of
from envkiln.base.archives.trees import normalized, under
from envkiln.base.errors import InputError, shown
from envkiln.base.file_memory import FileMemory
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.x509 import content_hash
from envkiln.model.editions import Edition
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.certificates import CertificateFile, read_certificates
from envkiln.spec.copying.folder import CopiedFolder, Copy
from envkiln.spec.downloads import wanted_files, without_downloads
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import File
from envkiln.spec.language.source import Source
from envkiln.spec.merge import Spec
from envkiln.spec.pip_sources import direct_of, source_of
from envkiln.spec.sm import sm_targets
from envkiln.spec.source_order import PYTHON_BUILDERS
from envkiln.spec.stand_ins import may_activate, only_copied


class PlacedFile(NamedTuple):
    """One entry of a spec's `files`."""

    path: Text
    wanted: File
    entries: Tree
    """The files of one `files` entry, by path relative to its destination. The empty path is the destination itself."""


@dataclass(frozen=True)
class LocalCode:
    """The local files of a source, from its `path` and `overlay` folders."""

    tree: Tree = field(default_factory=dict)
    patch_hashes: tuple[str, ...] = ()
    tree_hash: str = fingerprint({})
    hashes: Mapping[str, str] = field(default_factory=dict)
    only_copied: frozenset[str] = frozenset()
    """The files of a Python project that its build backend only copies and never reads."""
    may_activate: bool = False


@dataclass(frozen=True)
class LocalInputs:
    placed: tuple[PlacedFile, ...]
    files: Tree
    """Every file that the spec's `files` key copies, by its path in the image."""
    hashes: Mapping[str, str]
    """The SHA-256 of each entry in `files`."""
    code: Mapping[str, LocalCode]
    """The local code of each source, by the source's name."""
    sm: tuple[int, ...]
    """The compute capabilities to compile for. It is empty unless a source is compiled with nvcc."""
    copies: Sequence[CopiedFolder]
    described: Mapping[str, Mapping[str, object]]
    """The hash and mode of every copied file and source file, used to report which file changed."""
    certificates: Sequence[CertificateFile] = ()


def read_local_inputs(cell: Cell, lock: Lock) -> LocalInputs:
    known, rules = cell.folder.file_memory, cell.rules.own_layers
    placed, files, copies = read_files(cell.spec, cell.rules, known)
    # A copied folder may contain an older copy of a download. Drop that copy, or it would hide the locked file.
    files = without_downloads(files, cell)
    _require_folders_above_downloads(files, cell)
    code, of_files = {}, _hashes(files, known)
    descriptions = {"/": described(files, of_files)}
    for locked in lock.sources:
        source, direct, tree = source_of(cell, locked)[1], direct_of(cell, locked.asked), Tree()
        for folder in [*_folder_of(cell, direct, [source]), *_folders_of(cell, source)]:
            tree |= folder.checked(f"in `sources: {{{locked.name}: …}}`").tree
            copies.append(folder)
        descriptions[f"{locked.name}/"] = of_code = described(tree, hashes := _hashes(tree, known))
        copied = frozenset[str]()
        if rules and source.builder in PYTHON_BUILDERS:
            copied = only_copied(tree, direct.subdirectory if direct else "", rules)
        code[locked.name] = LocalCode(
            tree, patch_hashes(source), fingerprint(of_code), hashes, copied, may_activate(tree)
        )
    known.save()
    sm = sm_targets(cell) if any(locked.nvcc for locked in lock.sources) else ()
    certificates = read_certificates(cell.spec.certificates)
    descriptions[""] = {str(one.named): [content_hash(one.certificates)] for one in certificates}
    return LocalInputs(placed, files, of_files, code, sm, copies, descriptions, certificates)


def _require_folders_above_downloads(files: Tree, cell: Cell) -> None:
    for path, url, _ in wanted_files(cell):
        for above in (above for above in parents(path[1:]) if files.get(above, FOLDER).kind != "folder"):
            hint = "download it to the link's target, or to another folder"
            raise cell.error(f"downloads {path}, but `files` puts a file or link at /{above}", hint=hint, at=url)


def _hashes(tree: Tree, known: FileMemory) -> dict[str, str]:
    def sha256(entry: Entry) -> str:
        if not isinstance(span := entry.data, Span):
            return sha256_of(entry)
        # The file may have grown since its size was taken.
        return known.answer(str(span.file), f"sha256 of {span.size}", lambda: sha256_of(entry))

    return {path: sha256(entry) for path, entry in tree.items()}


def read_files(
    spec: Spec, edition: Edition, known: FileMemory | None = None
) -> tuple[tuple[PlacedFile, ...], Tree, list[CopiedFolder]]:
    placed: list[PlacedFile] = []
    tree: Tree = {}
    copies: list[CopiedFolder] = []
    for path, wanted in spec.files.items():
        try:
            copy = None
            if wanted.source and wanted.source.as_path().is_dir():
                copies.append(CopiedFolder(wanted.source, edition, wanted.exclude, wanted.include, known=known))
                copy = copies[-1].checked(f"in `files: {{{path}: {{from: …}}}}`")
            entries = _entries_of(wanted, copy)
            placed.append(PlacedFile(path, wanted, entries))
            if path.endswith("/") and wanted.source and entries[""].kind == "file":
                entries = {wanted.source.as_path().name: entries[""]}
            tree |= under(posixpath.normpath(path).strip("/"), entries)
            normalized(tree)
        except BadArchive as error:
            raise InputError(f"`files` {error}", hint="rename it, or put it elsewhere", origin=path.origin) from None
    return tuple(placed), tree, copies


def local_code(cell: Cell, source: Source) -> Tree:
    """Return the files in a source's `path` and `overlay` folders, for use while locking.

    Unlike a build, this raises no error about files that were left out, so that such an error can't block locking.
    """
    return {path: entry for folder in _folders_of(cell, source) for path, entry in folder.copy.tree.items()}


def project_folder(cell: Cell, direct: Direct) -> Tree:
    """Return the files of a local project that is listed under `pip`, for use while locking.

    The project's `include` and `exclude` patterns are under `sources`, keyed by its name, which is not known yet. So if
    the cell has only one local project, all patterns apply. Otherwise the name is guessed from the requirement.
    """
    is_alone = sum(other.kind == "folder" for other in cell.spec.pip.direct) == 1
    named = (source for name, source in cell.spec.pip_builds.items() if str(name) == canonicalize_name(direct.label))
    adjustments = list(cell.spec.pip_builds.values() if is_alone else named)
    return next((folder.copy.tree for folder in _folder_of(cell, direct, adjustments)), {})


def patch_hashes(source: Source) -> tuple[str, ...]:
    return tuple(file_sha256(patch.as_path()) for patch in source.patches)


def _folder_of(cell: Cell, direct: Direct | None, adjustments: Sequence[Source]) -> Iterator[CopiedFolder]:
    if direct and direct.kind == "folder":
        exclude = [line for source in adjustments for line in source.exclude]
        include = [line for source in adjustments for line in source.include]
        yield CopiedFolder(
            direct.place, cell.rules, exclude, include, is_python_project=True, known=cell.folder.file_memory
        )


def _folders_of(cell: Cell, source: Source) -> Iterator[CopiedFolder]:
    if source.path:
        yield CopiedFolder(
            source.path, cell.rules, source.exclude, source.include, source.only, known=cell.folder.file_memory
        )
    if source.overlay:
        yield CopiedFolder(source.overlay, cell.rules, source.exclude, source.include, known=cell.folder.file_memory)


def _entries_of(wanted: File, copy: Copy | None) -> Tree:
    if copy:
        tree = {"": FOLDER} | copy.tree
    elif wanted.source and wanted.source.as_path().is_file():
        if wanted.exclude or wanted.include:
            raise BadArchive(f"can't apply patterns to {shown(wanted.source.as_path())}, which is not a folder")
        tree = {"": read_file(wanted.source.as_path())}
    elif wanted.source:
        raise BadArchive(f"can't copy {shown(wanted.source.as_path())}, which is neither a file nor a folder")
    elif wanted.text is not None:
        tree = {"": file(wanted.text.encode())}
    else:
        tree = {"": link(str(wanted.link)) if wanted.link else FOLDER}
    if wanted.mode:
        tree[""] = replace(tree[""], mode=int(wanted.mode, 8))
    uid, gid = map(int, (wanted.owner or "0:0").split(":"))
    return {path: replace(entry, uid=uid, gid=gid) for path, entry in tree.items()}
