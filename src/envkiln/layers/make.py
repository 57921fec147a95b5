"""Hands each recipe to its maker, and packs what comes back."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from envkiln.archives.entry import BadArchive
from envkiln.archives.spool import Spool
from envkiln.archives.tar import tar_chunks
from envkiln.archives.trees import with_parents
from envkiln.errors import EnvkilnError, Stopped
from envkiln.layers import debian, files, packages, source, state
from envkiln.layers.claims import Signer
from envkiln.layers.compress import write_blob
from envkiln.layers.job import Job, Made
from envkiln.layers.kiln import Kiln
from envkiln.layers.store import Notes, write_layer
from envkiln.plan import recipes

_MAKERS: dict[type[recipes.Recipe], Callable[[Any, Job], Made]] = {
    recipes.DebianFiles: debian.make_files,
    recipes.Debian: debian.make_installed,
    recipes.Packages: packages.make_packages,
    recipes.Hollow: packages.make_hollow,
    recipes.Code: source.make_code,
    recipes.Built: source.make_built,
    recipes.Merged: source.make_merged,
    recipes.Files: files.make_files,
    recipes.State: state.make_state,
    recipes.Step: state.make_step,
}
_FOR_THE_LOADER = re.compile(r"etc/ld\.so\.conf.*|usr/(local/)?lib[^/]*/([^/]*-gnu/)?[^/]*\.so[.\d]*")


@contextmanager
def making(recipe: recipes.Recipe, kiln: Kiln) -> Iterator[Made]:
    """The files can be read until the block ends."""
    if kiln.stop.is_set():
        raise Stopped
    with kiln.reporter.task(recipe.label), kiln.cache.scratch() as scratch, Spool(scratch) as spool:
        try:
            yield _MAKERS[type(recipe)](recipe, Job(recipe, kiln, scratch, spool))
        except BadArchive as error:
            raise EnvkilnError(f"{recipe.label} {error}", hint="change what puts it there") from None


def make_layer(recipe: recipes.Recipe, kiln: Kiln, folder: Path) -> None:
    folder.mkdir()
    with making(recipe, kiln) as made:
        tree, signer = with_parents(made.tree), Signer()
        chunks = _until_stopped(tar_chunks(tree, signer.read), kiln)
        blob = write_blob(folder / "blob", chunks, kiln.compression, kiln.cores, kiln.jobs)
        is_installed = isinstance(recipe, recipes.Packages | recipes.Built | recipes.Merged)
        notes = Notes(
            is_empty=not tree,
            has_libraries=not isinstance(recipe, recipes.Debian) and any(map(_FOR_THE_LOADER.fullmatch, tree)),
            scripts={name: found for name, part in made.parts.items() if (found := state.scripts_in(part))},
            env=made.env,
        )
        write_layer(blob, notes, signer.claims(made.parts) if is_installed else {})


def _until_stopped(chunks: Iterator[bytes], kiln: Kiln) -> Iterator[bytes]:
    for chunk in chunks:
        if kiln.stop.is_set():
            raise Stopped
        yield chunk
