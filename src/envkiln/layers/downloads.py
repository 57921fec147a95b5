"""Makes a layer of downloaded files, which are read from the cache as they are packed."""

from envkiln.base.archives.entry import Entry, Span
from envkiln.base.archives.trees import resolved, stacked, through_links
from envkiln.base.errors import InputError
from envkiln.layers.job import Job, LayerFiles
from envkiln.plan.downloads import DownloadLayer


def make_downloads(recipe: DownloadLayer, job: Job) -> LayerFiles:
    below, tree = stacked(map(job.lower.outline, recipe.below)), dict(recipe.tree)
    for one in recipe.files:
        if (old := below.get(resolved(one.path, below))) and old.kind == "folder":
            hint = f"write /{one.path}/ to download into it"
            raise InputError(f"/{one.path} is a folder of the image", hint=hint, origin=one.origin)
        path = job.fetcher.get(one.pin)
        tree[one.path] = Entry("file", one.mode, Span(path, path.stat().st_size), "", *one.owner)
    return LayerFiles({recipe.label: through_links(tree, below)})
