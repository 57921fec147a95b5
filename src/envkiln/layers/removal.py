"""Makes the layer that removes packages from lower layers, using the packages' installed lists of files."""

import posixpath
import re

from envkiln.base.archives.entry import WHITEOUT, file, parents
from envkiln.base.archives.trees import stacked
from envkiln.image.inventory import InstalledPackage, inventory_of
from envkiln.layers.job import Job, LayerFiles
from envkiln.plan.recipes import Removal

_BYTECODE = re.compile(r"__pycache__/([^/]+)\.cpython-[^/]+\.pyc$")


def make_removal(recipe: Removal, job: Job) -> LayerFiles:
    tree = stacked(job.lower.unpacked(lower).tree for lower in recipe.below)
    installed = inventory_of(tree)
    paths = {path for package in installed if _is_named(package, recipe) for path in _paths_of(package)}
    # Keep any file that also belongs to a package which stays.
    paths -= {path for package in installed if package.record_path not in paths for path in _paths_of(package)}
    files = [path for path, entry in tree.items() if entry.kind != "folder"]
    gone = {path for path in files if "/" + _BYTECODE.sub(r"\1.py", path) in paths}
    # Python would still import an empty folder, so remove the folders that become empty too.
    in_use = {folder for path in files if path not in gone for folder in parents(path)}
    tops = {next((folder for folder in reversed([*parents(path)]) if folder not in in_use), path) for path in gone}
    whiteouts = {
        posixpath.join(folder, WHITEOUT + name): file(b"") for folder, name in map(posixpath.split, sorted(tops))
    }
    return LayerFiles({recipe.label: whiteouts})


def _is_named(package: InstalledPackage, recipe: Removal) -> bool:
    if package.manager == "conda":
        return package.name in recipe.conda and package.folder == recipe.prefix
    return package.manager == "pip" and package.name in recipe.wheels and package.folder == recipe.site_packages


def _paths_of(package: InstalledPackage) -> list[str]:
    return [package.record_path, *package.files]
