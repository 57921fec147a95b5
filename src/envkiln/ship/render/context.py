"""Collects the build context of the rendered Dockerfiles: package lists, scripts, and copies of local files."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from envkiln.base.archives.entry import Entry, Tree, file, parents
from envkiln.base.secrets import without_credentials
from envkiln.model.channels import DEFAULT_INDEX, channels_of_pins
from envkiln.model.closure import dependencies_first
from envkiln.model.lock import CondaPackage, Deb, Lock, PyPIPackage
from envkiln.model.paths import CONDA_CLI_PREFIX
from envkiln.plan.recipes import PackageLayer, Recipe
from envkiln.ship.render.model import SECRETS, STEPS, BuildMount
from envkiln.spec.cell import Cell

P = TypeVar("P", CondaPackage, PyPIPackage)


@dataclass
class Context:
    """The files that `envkiln render` writes beside the Dockerfiles, as their build context.

    They are all regular files, since git drops empty folders and Apptainer drops links.
    """

    tree: Tree = field(default_factory=dict)
    _copies: dict[str, Tree] = field(default_factory=dict)

    def add(self, path: str, text: str) -> BuildMount:
        self.tree[path] = file(text.encode())
        return BuildMount(path)

    def add_script(self, path: str, lines: Iterable[str]) -> BuildMount:
        return self.add(path, "\n".join(["# shellcheck shell=bash", f". {STEPS}", "", *lines]) + "\n")

    def share(self, name: str, tree: Tree) -> BuildMount:
        """Copy local files into the build context, once for all cells, and return the mount that shows them.

        For a single file, the only key of `tree` is "".
        """
        files = {path: file(e.read(), executable=e.mode & 0o100) for path, e in tree.items() if e.kind == "file"}
        plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
        names = (f"local-{plain}", *(f"local-{plain}-{number}" for number in range(2, len(self._copies) + 2)))
        chosen = next(name for name in names if self._copies.setdefault(name, files) == files)
        self.tree |= {f"shared/{chosen}/{path}".rstrip("/"): entry for path, entry in files.items()}
        return BuildMount(f"shared/{chosen}")

    def copying(self, name: str, tree: Tree, to: str, owner: str = "0:0") -> tuple[list[list[str]], list[BuildMount]]:
        """Return the commands that copy a folder's contents to `to` in the image, and the mounts that they need."""
        mounts = [self.share(name, tree)] if any(entry.kind == "file" for entry in tree.values()) else []
        commands = [["copy_folder", mount.target, to, owner] for mount in mounts]
        filled = {parent for path, entry in tree.items() if entry.kind == "file" for parent in parents(path)}
        for path, entry in sorted(tree.items()):
            if entry.kind != "file" and path not in filled:
                commands.append(making(f"{to}/{path}", entry, owner))
        return commands, mounts


def making(path: str, entry: Entry, owner: str) -> list[str]:
    """Return the shell command that creates a symlink or an empty folder at `path` in the image."""
    return ["make_link", entry.target, path, owner] if entry.kind == "link" else ["make_folder", path, owner]


def folder_of(cell: Cell) -> str:
    """Return the cell's subfolder in the rendered folder, which is named like the cell's lock."""
    return f"{cell.name.replace(':', '/')}.{cell.platform.architecture}"


def lines(commands: Iterable[Iterable[str]]) -> list[str]:
    return [shlex.join(command) for command in commands]


def reading_secret(name: str) -> str:
    return f'{name}="$(cat {SECRETS}/{name})"; export {name}'


def debian_list(debs: Iterable[Deb]) -> str:
    return "".join(f"{deb.name}={deb.version}\n" for deb in debs)


def conda_list(cell: Cell, lock: Lock, packages: Iterable[CondaPackage]) -> str:
    """Return the packages' URLs, dependencies first, since micromamba runs link scripts in the order given."""
    channels = {
        name: without_credentials(f"{channel.rstrip('/')}/")[:-1]
        for name, channel in channels_of_pins(cell.spec.channels, lock).items()
    }
    return "".join(
        f"{channels.get(package.channel, package.channel)}/{package.subdir}/{package.file}#{package.sha256}\n"
        for package in dependencies_first(packages)
    )


def packages_in(recipes: Iterable[Recipe], kind: type[P]) -> list[P]:
    """Return the packages of one kind in these layers' recipes, sorted by name.

    Leave out the packages of the `conda` program, when it is installed in a prefix of its own.
    """
    layers = (recipe for recipe in recipes if isinstance(recipe, PackageLayer) and recipe.prefix != CONDA_CLI_PREFIX)
    return sorted(
        (pin for layer in layers for pin in layer.packages if isinstance(pin, kind)), key=lambda pin: pin.name
    )


def indexes_of(cell: Cell) -> list[str]:
    return [without_credentials(index) for index in cell.spec.indexes if index != DEFAULT_INDEX]
