"""Compiles a package's Python files with the image's own interpreter."""

import os
import posixpath
import re
import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from envkiln.base.archives.entry import EPOCH, WHITEOUT, Entry, Span, Tree, file
from envkiln.base.archives.hashing import described
from envkiln.base.archives.trees import stacked, under, with_parents, within
from envkiln.base.hashing import fingerprint
from envkiln.image.loan import on_trust
from envkiln.image.unpacked import Root
from envkiln.install.shipped_bytecode import bytecode_path
from envkiln.layers.job import Job
from envkiln.plan.recipes import COMPILE_WORKER, KEY_VERSION, Python
from envkiln.store.fetch.fetcher import MissingInput

_LENGTH = struct.Struct("<I")
_CACHED = re.compile(r"(.*/)__pycache__/([^/]+)\.cpython-[^/]+\.pyc")


def bytecode_of(tree: Tree, identity: str, python: Python | None, job: Job) -> Tree:
    """Return the .pyc files for the modules in `tree`, cached under `identity`, which must identify its content.

    Each package is compiled in its own process, because marshal's output depends on what the process did earlier. Each
    also has its own cache entry, so changing one package doesn't recompile the others in its layer.
    """
    sources = {path: entry for path, entry in sorted(tree.items()) if is_compiled(path, entry, python)}
    if not (python and sources):
        return {}
    key = fingerprint(KEY_VERSION, identity, *python.key_parts, *job.edition.key_parts(COMPILE_WORKER))
    # The compiling Python may come from layers borrowed from a registry, so the key includes those repositories.
    key = on_trust(key, (loan for lower in python.runtime for loan in job.lower.loans_under(lower)))
    compiled = job.cache.ensure("bytecode", key, lambda to: _compile(sources.items(), python, job, to))
    found: Tree = {}
    with compiled.open("rb") as stream:
        for path in sources:
            if size := _LENGTH.unpack(stream.read(_LENGTH.size))[0]:
                found[bytecode_path(path, python.series)] = file(Span(compiled, size, stream.tell()))
                stream.seek(size, os.SEEK_CUR)
    return found


def compiled_together(sources: Sequence[tuple[str, Entry]], python: Python, job: Job) -> Iterator[bytes]:
    """Yield the bytecode of each source in order, or b"" for a source with a syntax error.

    One process compiles them all, since starting one for each small package takes longer than compiling it.
    """
    _compile(sources, python, job, results := job.scratch / "bytecode")
    with results.open("rb") as stream:
        for _ in sources:
            yield stream.read(_LENGTH.unpack(stream.read(_LENGTH.size))[0])


def is_compiled(path: str, entry: Entry, python: Python | None) -> bool:
    return bool(python and entry.kind == "file" and python.compiles(path))


def with_bytecode(tree: Tree, hashes: Mapping[str, str], python: Python | None, job: Job) -> Tree:
    """Return `tree`, whose paths are image paths, with bytecode added. `hashes` has any file hashes already known."""
    if not python:
        return tree
    prefix = python.prefix.strip("/")
    sources = {path: one for path, one in within(prefix, tree).items() if is_compiled(path, one, python)}
    known = {path: hashes[f"{prefix}/{path}"] for path in sources if f"{prefix}/{path}" in hashes}
    return tree | under(prefix, bytecode_of(sources, fingerprint(prefix, described(sources, known)), python, job))


def without_outdated_bytecode(changes: Tree, below: Tree) -> Tree:
    """Return a step's `changes` with whiteouts for the bytecode of each module that the step edited.

    All files in an image have the same timestamp, so Python would miss an edit that keeps the file's size.
    """

    def is_edited(path: str) -> bool:
        old, new = below.get(path), changes.get(path)
        return bool(new and not (old and old.size == new.size and old.read() == new.read()))

    cached = (found for path in below if path.endswith(".pyc") and (found := _CACHED.fullmatch(path)))
    outdated = {found[0] for found in cached if is_edited(f"{found[1]}{found[2]}.py") and not is_edited(found[0])}
    if not outdated:
        return changes
    after = stacked([below, changes])
    marks = {f"/{WHITEOUT}".join(posixpath.split(path)): file(b"") for path in outdated if path in after}
    return with_parents({path: one for path, one in changes.items() if path not in outdated} | marks, after)


def _root_with(python: Python, job: Job) -> Root:
    try:
        return job.lower.root(python.runtime)
    except MissingInput:
        if not python.inherited:
            raise
        return job.lower.root(python.inherited)


def _compile(sources: Iterable[tuple[str, Entry]], python: Python, job: Job, to: Path) -> None:
    sandbox = job.sandbox(_root_with(python, job).path)
    with tempfile.TemporaryDirectory(dir=job.tmp) as folder:
        with Path(folder, "in").open("wb") as requests:
            for path, entry in sources:
                for data in (f"{python.prefix}/{path}".encode(errors="surrogateescape"), entry.read()):
                    requests.write(_LENGTH.pack(len(data)) + data)
        inside = f"/tmp/{Path(folder).name}"
        worker = job.edition.text(COMPILE_WORKER)
        command = [python.interpreter, "-S", "-s", "-W", "ignore", "-c", worker, inside, str(EPOCH)]
        job.run(sandbox, command, what="compiling bytecode", hint="`bytecode: false` builds without it")
        Path(folder, "out").rename(to)
