"""Calls the function that produces the files for each type of recipe, and packs those files into a layer."""

import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.tar import TAR_END, hard_link_header, header_of, in_tar_order, padding_after
from envkiln.base.archives.trees import with_parents
from envkiln.base.errors import Stopped
from envkiln.layers import any_uid, debian, downloads, files, packages, projects, removal, source, state, steps
from envkiln.layers.cached import LayerNotes, write_layer
from envkiln.layers.certificates import make_bundle_links, make_trusted_certificates
from envkiln.layers.claims import Checksums
from envkiln.layers.codecs import codec_for
from envkiln.layers.compress import BlobWriter
from envkiln.layers.job import Inspection, Job, LayerFiles, Watchers
from envkiln.layers.outline import keep_outline
from envkiln.layers.slim_debian import make_slim_debs
from envkiln.layers.streamed import make_streamed
from envkiln.plan import recipes
from envkiln.plan.certificates import BundleLinks, TrustedCertificates
from envkiln.plan.downloads import DownloadLayer
from envkiln.plan.slim_recipes import SlimDebs

_MAKERS: dict[type[recipes.Recipe], Callable[[Any, Job], LayerFiles]] = {
    recipes.UnpackedDebs: debian.make_unpacked,
    recipes.PartlyUnpackedDebs: debian.make_partly_unpacked,
    recipes.InstalledDebs: debian.make_installed,
    recipes.InstalledDebsWithOwners: debian.make_installed,
    SlimDebs: make_slim_debs,
    recipes.PackageLayer: packages.make_packages,
    recipes.MetadataOnlyLayer: packages.make_metadata_only,
    recipes.Removal: removal.make_removal,
    recipes.SourceCode: source.make_code,
    recipes.SourceBuild: source.make_source_build,
    recipes.SdistLayer: source.make_sdists,
    DownloadLayer: downloads.make_downloads,
    recipes.FilesLayer: files.make_files,
    recipes.OwnFiles: files.make_own_files,
    recipes.StandInBuild: projects.make_stand_in_build,
    recipes.ProjectPart: projects.make_project_part,
    recipes.RecordsOverSteps: files.make_records_over_steps,
    BundleLinks: make_bundle_links,
    TrustedCertificates: make_trusted_certificates,
    recipes.GeneratedState: state.make_state,
    recipes.StateForAnyUid: any_uid.make_state_for_any_uid,
    recipes.RunStep: steps.make_step,
    recipes.RunStepWithOwners: steps.make_step,
}


def files_for(job: Job) -> LayerFiles:
    """Produce the files of the layer for `job.recipe`. They can be read only while `job.spool` is open."""
    return _MAKERS[type(job.recipe)](job.recipe, job)


def make_layer(job: Job, compression: str, folder: Path, watchers: Watchers) -> None:
    folder.mkdir()
    inspection, codec = watchers.inspection(job.recipe), codec_for(job.recipe, compression)
    if isinstance(job.recipe, recipes.StreamedPackageLayer):
        make_streamed(job.recipe, job, codec, folder, inspection)
        return
    recipe, made = job.recipe, files_for(job)
    tree, checksums = with_parents(made.tree), Checksums()
    with (folder / "blob").open("wb") as file:
        writer = BlobWriter(file, codec, job.cores, job.cores.count)
        _pack(tree, checksums, writer, inspection, job.fetcher.stop)
        blob = writer.finish()
    notes = LayerNotes(
        is_empty=not tree,
        has_libraries=not isinstance(recipe, recipes.InstalledDebs) and any(map(state.is_for_the_loader, tree)),
        scripts={name: found for name, part in made.parts.items() if (found := state.scripts_in(part))},
        env=made.env,
    )
    is_installed = isinstance(
        recipe, recipes.PackageLayer | recipes.SourceBuild | recipes.SdistLayer | recipes.ProjectPart
    )
    write_layer(blob, notes, checksums.claims(made.parts) if is_installed else {})
    keep_outline(blob, tree, job.cache)
    if inspection:
        inspection.keep(blob)


def _pack(
    tree: Tree, checksums: Checksums, writer: BlobWriter, inspection: Inspection | None, stop: threading.Event
) -> None:
    """Write `tree` as a tar stream. `inspection` sees exactly the bytes written, even if a file changes meanwhile."""

    def write(chunk: bytes) -> bytes:
        if stop.is_set():
            raise Stopped
        writer.write(chunk)
        return chunk

    for path, entry, first in in_tar_order(tree):
        if first != path:
            write(hard_link_header(path, entry, first))
            if inspection:
                inspection.see_hard_link(path, first)
            continue
        write(header_of(path, entry))
        passing = map(write, checksums.read(entry))
        if inspection:
            inspection.see(path, entry, passing)
        deque(passing, maxlen=0)
        write(padding_after(entry))
    write(TAR_END)
