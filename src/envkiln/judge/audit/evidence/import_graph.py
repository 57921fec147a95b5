"""Finds the files that `import PACKAGE` always runs, by following the import statements that are not indented."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from envkiln.image.merged_tree import MergedTree
from envkiln.judge.audit.evidence.scanned_file import ScannedFile

_IN_A_SITE = re.compile(r"(.*?-packages)/([^/.]+)")
_STATEMENT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_NAME = re.compile(r"(?:^\(?|,)\s*([\w.]+)")


def is_for_another_python(path: str) -> bool:
    found = re.search(r"/python3\.(\d+)t?/.*\.cpython-3(\d+)[^/]*\.so$", path)
    return bool(found and found[1] != found[2])


class ImportGraph:
    def __init__(self, tree: MergedTree[ScannedFile]) -> None:
        self._tree = tree
        self._reached: dict[str, set[str]] = {}

    def is_always_imported(self, path: str) -> bool:
        return path in self.with_the_package_of(path)

    def is_only_tried(self, path: str, beside: Iterable[str]) -> bool:
        """Return whether a module in `beside` imports `path` inside a `try`, as packages do for optional speed-ups."""
        name = posixpath.basename(path).partition(".")[0]
        files = (self._tree.files.get(other) for other in beside)
        return any(name in file.tried.split() for file in files if file and file.tried)

    def with_the_package_of(self, path: str) -> set[str]:
        """Return the files that run when the package containing `path` is imported, including other packages' files."""
        if not (found := _IN_A_SITE.match(path)):
            return set()
        if found[0] not in self._reached:
            self._reached[found[0]] = reached = set(pending := list(self._files(found[1], found[2])))
            for file in pending:
                new = set(self._imported_by(file, found[1])) - reached
                reached |= new
                pending += new
        return self._reached[found[0]]

    def _imported_by(self, path: str, site: str) -> Iterator[str]:
        file = self._tree.file(path)
        for source, names in _STATEMENT.findall(re.sub("#.*", "", file.imports) if file else ""):
            folder, dots = site, len(source) - len(source.lstrip("."))
            if dots:
                folder = posixpath.normpath(path + "/.." * dots)
            for name in _NAME.findall(names) or [""]:
                yield from self._files(folder, f"{source.lstrip('.')}.{name}")

    def _files(self, folder: str, module: str) -> Iterator[str]:
        """Yield the files of a dotted module name and of its parent packages.

        The name's last part may be an attribute.
        """
        for name in filter(None, module.split(".")):
            own = [one for one in self._tree.names_in(folder) if one.startswith(f"{name}.") and one.endswith(".so")]
            usable = [file for file in own if not is_for_another_python(f"{folder}/{file}")]
            candidates = (f"{folder}/{file}" for file in (f"{name}/__init__.py", *usable, f"{name}.py", *own))
            yield from filter(None, [next(filter(self._tree.file, candidates), None)])
            folder = f"{folder}/{name}"
