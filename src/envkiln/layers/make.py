"""Hands each recipe to its maker, and packs what comes back."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from envkiln.base.archives.tar import tar_chunks
from envkiln.base.archives.trees import with_parents
from envkiln.base.errors import Stopped
from envkiln.layers import debian, files, packages, removal, source, state
from envkiln.layers.cached import LayerNotes, write_layer
from envkiln.layers.claims import Checksums
from envkiln.layers.compress import write_blob
from envkiln.layers.job import Job, LayerFiles, Watchers
from envkiln.layers.streamed import make_streamed
from envkiln.plan import recipes

_MAKERS: dict[type[recipes.Recipe], Callable[[Any, Job], LayerFiles]] = {
    recipes.UnpackedDebs: debian.make_unpacked,
    recipes.InstalledDebs: debian.make_installed,
    recipes.InstalledDebsWithOwners: debian.make_installed,
    recipes.PackageLayer: packages.make_packages,
    recipes.MetadataOnlyLayer: packages.make_metadata_only,
    recipes.Removal: removal.make_removal,
    recipes.SourceCode: source.make_code,
    recipes.SourceBuild: source.make_source_build,
    recipes.SdistLayer: source.make_sdists,
    recipes.FilesLayer: files.make_files,
    recipes.RecordsOverSteps: files.make_records_over_steps,
    recipes.GeneratedState: state.make_state,
    recipes.RunStep: state.make_step,
    recipes.RunStepWithOwners: state.make_step,
}


def files_for(job: Job) -> LayerFiles:
    """They can be read while the job's spool is open."""
    return _MAKERS[type(job.recipe)](job.recipe, job)


def make_layer(job: Job, compression: str, folder: Path, watchers: Watchers) -> None:
    folder.mkdir()
    if isinstance(job.recipe, recipes.StreamedPackageLayer):
        inspection = watchers.inspection() if watchers.inspection and job.recipe.holds_only_packages else None
        make_streamed(job.recipe, job, compression, folder, inspection)
        return
    recipe, made = job.recipe, files_for(job)
    tree, checksums = with_parents(made.tree), Checksums()
    chunks = _until(job.fetcher.stop, tar_chunks(tree, checksums.read))
    blob = write_blob(
        folder / "blob", chunks, compression, job.edition.makers.levels[compression], job.cores, job.cores.count
    )
    notes = LayerNotes(
        is_empty=not tree,
        has_libraries=not isinstance(recipe, recipes.InstalledDebs) and any(map(state.is_for_the_loader, tree)),
        scripts={name: found for name, part in made.parts.items() if (found := state.scripts_in(part))},
        env=made.env,
    )
    is_installed = isinstance(recipe, recipes.PackageLayer | recipes.SourceBuild | recipes.SdistLayer)
    write_layer(blob, notes, checksums.claims(made.parts) if is_installed else {})


def _until(stop: threading.Event, chunks: Iterator[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        if stop.is_set():
            raise Stopped
        yield chunk
