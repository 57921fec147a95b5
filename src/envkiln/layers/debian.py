"""Installs Debian packages with the image's own dpkg, and removes what would differ between builds."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from envkiln.base.archives.deb import inflate_deb, pick_from_deb
from envkiln.base.archives.entry import FOLDER, Entry, Tree, file, link
from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.trees import stacked, through_links, with_parents
from envkiln.base.globs import is_among
from envkiln.base.platforms import AMD64
from envkiln.layers.job import Job, LayerFiles
from envkiln.model.lock import Deb
from envkiln.plan.recipes import InstalledDebs, InstalledDebsWithOwners, PartlyUnpackedDebs, UnpackedDebs

_SHADOW_GID = 42
_APT_SOURCES = {"sources.list": "etc/apt/sources.list", "debian.sources": "etc/apt/sources.list.d/debian.sources"}


def make_unpacked(recipe: UnpackedDebs, job: Job) -> LayerFiles:
    return LayerFiles({recipe.label: _unpacked(recipe.debs, job, _merged_usr(job))})


def make_partly_unpacked(recipe: PartlyUnpackedDebs, job: Job) -> LayerFiles:
    below = _merged_usr(job)

    def picked(deb: Deb) -> Tree:
        with job.fetcher.opening(deb) as archive:
            tree = pick_from_deb(archive, lambda path: not is_among(f"/{path}", recipe.without), job.spool)
        return through_links(tree, below)

    return LayerFiles({recipe.label: stacked([below, *map(picked, recipe.debs)])})


def make_installed(recipe: InstalledDebs, job: Job) -> LayerFiles:
    if recipe.below:
        root = job.lower.root(recipe.below)
        path, below = root.path, root.tree
        packaged = _unpacked(recipe.debs, job, below)
    else:
        path = job.scratch / "root"
        below = packaged = _unpacked(recipe.debs, job, _merged_usr(job))
        write_folder(path, below)
    command = ["sh", "-e", job.supply(recipe.scripts[0], "install.sh")]
    hint = "a package's installation script may need the network or another user, and a build has neither"
    sandbox = replace(job.sandbox(path), shows_owners=isinstance(recipe, InstalledDebsWithOwners))
    changes = job.changes(sandbox, below, command, what=f"installing {recipe.label}", hint=hint)
    leftovers = re.compile("|".join(job.edition.makers.dpkg_leftovers))
    tree = {name: entry for name, entry in changes.items() if not leftovers.fullmatch(name)}
    if not recipe.below:
        tree = stacked([below, tree])
        tree |= _apt_sources(tree)
    return LayerFiles({recipe.label: tree if sandbox.shows_owners else _with_owners(tree, packaged, below)})


def _merged_usr(job: Job) -> Tree:
    names = ["bin", "sbin", "lib", *(["lib64"] if job.platform == AMD64 else [])]
    return with_parents({name: link(f"usr/{name}") for name in names} | {f"usr/{name}": FOLDER for name in names})


def _unpacked(debs: Sequence[Deb], job: Job, below: Tree) -> Tree:
    """Return the packages' files at their final paths, and put the packages themselves in /tmp/debs for dpkg."""
    (folder := job.tmp / "debs").mkdir()

    def inflated(deb: Deb) -> Tree:
        with job.fetcher.opening(deb) as archive:
            return through_links(inflate_deb(archive, folder / f"{deb.name}.deb"), below)

    with ThreadPoolExecutor(job.cores.count) as pool:
        links = {path: entry for path, entry in below.items() if "/" not in path}
        return stacked([links, *pool.map(inflated, debs)])


def _with_owners(tree: Tree, packaged: Tree, below: Tree) -> Tree:
    """Return the files that dpkg wrote, with owners restored from the packages and from dpkg's statoverride.

    In the sandbox, every file was owned by root.
    """
    owners = {path: (entry.uid, entry.gid) for path, entry in packaged.items() if entry.uid or entry.gid}
    owners |= {"etc/shadow": (0, _SHADOW_GID), "etc/gshadow": (0, _SHADOW_GID)}

    def table(path: str, separator: str) -> list[list[str]]:
        entry = tree.get(path) or below.get(path) or file(b"")
        return [line.split(separator, 3) for line in entry.read().decode(errors="replace").splitlines()]

    uids, gids = ({row[0]: int(row[2]) for row in table(f"etc/{name}", ":")} for name in ("passwd", "group"))
    for user, group, _, path in table("var/lib/dpkg/statoverride", " "):
        owners[path.lstrip("/")] = uids.get(user, 0), gids.get(group, 0)
    return {path: _owned(entry, *owners.get(path, (entry.uid, entry.gid))) for path, entry in tree.items()}


def _owned(entry: Entry, uid: int, gid: int) -> Entry:
    """Return `entry` with the given owner. A setgid entry whose group is root loses setgid and group write access.

    Such an entry comes from a script whose `chgrp` was lost, and group root must not get another group's rights.
    """
    is_lost = entry.mode & 0o2000 and not gid
    return replace(entry, uid=uid, gid=gid, mode=entry.mode & ~0o2020 if is_lost else entry.mode)


def _apt_sources(tree: Tree) -> Tree:
    """Return apt's sources files, copied from Debian's examples so that the build host's mirror stays
    out of the image.
    """
    examples = {name: tree.get(f"usr/share/doc/apt/examples/{name}") for name in _APT_SOURCES}
    return {_APT_SOURCES[name]: file(example.read()) for name, example in examples.items() if example}
