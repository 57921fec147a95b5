"""Gathers the files that recipes read: lists of packages, scripts, and copies of local files."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from envkiln.archives.entry import Entry, Tree, file, parents
from envkiln.fetch.mirrors import channel_name
from envkiln.lock.model import CondaPackage, Deb, PyPIPackage
from envkiln.render.model import STEPS, Mount
from envkiln.secrets import redacted
from envkiln.spec.cell import Cell


@dataclass
class Context:
    """The rendered folder. It holds only plain files: git keeps no empty folder, and Apptainer no link."""

    tree: Tree = field(default_factory=dict)
    _copies: dict[str, Tree] = field(default_factory=dict)

    def add(self, path: str, text: str) -> Mount:
        self.tree[path] = file(text.encode())
        return Mount(path)

    def add_script(self, path: str, lines: Iterable[str]) -> Mount:
        return self.add(path, "\n".join(["# shellcheck shell=bash", f". {STEPS}", "", *lines]) + "\n")

    def share(self, name: str, tree: Tree) -> Mount:
        """A copy of local files, kept once for all cells. The empty path is a single file."""
        files = {path: file(e.read(), executable=e.mode & 0o100) for path, e in tree.items() if e.kind == "file"}
        plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
        names = (f"local-{plain}" + f"-{number}" * (number > 1) for number in range(1, len(self._copies) + 2))
        chosen = next(each for each in names if self._copies.setdefault(each, files) == files)
        self.tree |= {f"shared/{chosen}/{path}".rstrip("/"): entry for path, entry in files.items()}
        return Mount(f"shared/{chosen}")

    def copying(self, name: str, tree: Tree, to: str, owner: str = "0:0") -> tuple[list[list[str]], list[Mount]]:
        """The commands that put a folder's content at a path of the image, and what they read."""
        mounts = [self.share(name, tree)] if any(entry.kind == "file" for entry in tree.values()) else []
        commands = [["copy_folder", mount.target, to, owner] for mount in mounts]
        filled = {parent for path, entry in tree.items() if entry.kind == "file" for parent in parents(path)}
        for path, entry in sorted(tree.items()):
            if entry.kind != "file" and path not in filled:
                commands.append(making(f"{to}/{path}", entry, owner))
        return commands, mounts


def making(path: str, entry: Entry, owner: str) -> list[str]:
    """The command for a link or an empty folder."""
    return ["make_link", entry.target, path, owner] if entry.kind == "link" else ["make_folder", path, owner]


def folder_of(cell: Cell) -> str:
    """Named like the cell's lock."""
    return f"{cell.name.replace(':', '/')}.{cell.platform.architecture}"


def lines(commands: Iterable[Iterable[str]]) -> list[str]:
    return [shlex.join(command) for command in commands]


def debian_list(debs: Iterable[Deb]) -> str:
    return "".join(f"{deb.name}={deb.version}\n" for deb in debs)


def conda_list(cell: Cell, packages: Iterable[CondaPackage]) -> str:
    """Dependencies first, since micromamba runs link scripts in the order given."""
    channels = {channel_name(channel): redacted(channel).rstrip("/") for channel in cell.spec.channels}
    pending = {package.name: package for package in packages}
    ordered: list[str] = []

    def visit(name: str) -> None:
        if package := pending.pop(name, None):
            for needed in package.needs:
                visit(needed)
            channel = channels.get(package.channel, package.channel)
            ordered.append(f"{channel}/{package.subdir}/{package.file}#{package.sha256}\n")

    for name in sorted(pending):
        visit(name)
    return "".join(ordered)


def wheel_list(packages: Iterable[PyPIPackage]) -> str:
    return "".join(f"{each.name}=={each.version} --hash=sha256:{each.sha256}\n" for each in packages if each.is_wheel)


def indexes_of(cell: Cell) -> list[str]:
    return [redacted(index) for index in cell.spec.indexes]
