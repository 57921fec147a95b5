"""Makes the slim copy of a layer that dpkg installed, and updates dpkg's records to list only the remaining files."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from envkiln.base.archives.entry import Entry, Tree, parents
from envkiln.base.archives.trees import resolved, stacked
from envkiln.layers.job import Job, LayerFiles
from envkiln.layers.state import is_for_the_loader
from envkiln.plan.slim_recipes import SlimDebs

_STATUS = "var/lib/dpkg/status"
_LOADER_CACHE = "etc/ld.so.cache"
_INFO = re.compile(r"var/lib/dpkg/info/(?P<package>[^/:]+)(?::[^/]+)?\.(?P<kind>\w+)")


def make_slim_debs(recipe: SlimDebs, job: Job) -> LayerFiles:
    layers = [job.lower.unpacked(lower).tree for lower in recipe.below]
    system = _SlimSystem(recipe, stacked(layers))
    tree = {path: system.edited(path, entry) for path, entry in layers[-1].items() if path not in system.gone}
    if _LOADER_CACHE in tree and (libraries := sorted(filter(is_for_the_loader, system.gone))):
        tree[_LOADER_CACHE] = _loader_cache_without(libraries, recipe, job)
    return LayerFiles({recipe.label: tree})


def _loader_cache_without(libraries: list[str], recipe: SlimDebs, job: Job) -> Entry:
    root = job.lower.root(recipe.below)
    command = ["sh", "-ec", 'rm -f "$@"; ldconfig', "sh", *(f"/{path}" for path in libraries)]
    written = job.changes(job.sandbox(root.path), root.tree, command, what="ldconfig", hint="`slim: false` avoids it")
    return written[_LOADER_CACHE]


class _SlimSystem:
    def __init__(self, recipe: SlimDebs, whole: Tree) -> None:
        self._recipe, self._whole = recipe, whole

    @cached_property
    def gone(self) -> set[str]:
        whole, rules = self._whole, self._recipe.files
        theirs, others = set[str](), set[str]()
        for path, info in self._infos():
            listed = map(self._place, _lines(whole[path])) if info["kind"] == "list" else ()
            (theirs if info["package"] in self._recipe.gone else others).update([path, *listed])
        gone = {path for path in whole if rules.leaves_out(path)} | (theirs - others) & whole.keys()
        # Symlinks from update-alternatives are in no package's list, so remove any link to a removed file.
        gone |= {path for path, entry in whole.items() if entry.kind == "link" and resolved(path, whole) in gone}
        return gone - {folder for path in whole.keys() - gone for folder in parents(path)}

    def edited(self, path: str, entry: Entry) -> Entry:
        if path == _STATUS:
            return _keeping(entry, "\n\n", self._is_installed)
        kind = info["kind"] if (info := _INFO.fullmatch(path)) else None
        if kind == "list":
            return _keeping(entry, "\n", lambda line: self._place(line) not in self.gone)
        if kind == "md5sums":
            return _keeping(entry, "\n", lambda line: self._place(line.partition("  ")[2]) not in self.gone)
        return entry

    def _is_installed(self, stanza: str) -> bool:
        return stanza.partition("\n")[0].removeprefix("Package: ") not in self._recipe.gone

    def _infos(self) -> Iterator[tuple[str, re.Match[str]]]:
        return ((path, info) for path in self._whole if (info := _INFO.fullmatch(path)))

    def _place(self, listed: str) -> str:
        """Return the real location of a path from dpkg's lists, which still use /bin and /lib (symlinks into /usr)."""
        folder, _, name = listed.rpartition("/")
        return f"{resolved(folder, self._whole)}/{name}".lstrip("/")


def _lines(entry: Entry) -> list[str]:
    return entry.read().decode(errors="surrogateescape").split("\n")


def _keeping(entry: Entry, separator: str, stays: Callable[[str], bool]) -> Entry:
    parts = entry.read().decode(errors="surrogateescape").split(separator)
    return entry.holding(separator.join(filter(stays, parts)).encode(errors="surrogateescape"))
