"""Finds the files of a Python package that only its own test suite uses.

A folder's name is not enough: Django's `test` is public, NumPy imports a helper from its `tests`, and PyTables even
imports a `test_*` module. So helper modules are always kept, and so is anything that the kept code refers to.
"""

import re
from collections import defaultdict

from envkiln.base.archives.entry import parents

_IN_A_SUITE = re.compile(r"(lib/python3[^/]*/(?:[^/]+/)+?tests?)/.+")
_TEST_MODULE = re.compile(r".*/(?:test_[^/]*|[^/]*_test|conftest)\.py")
_CODE = re.compile(r".*\.(?:py|so[.\d]*)")
# This also matches imports in docstring examples, which often point users to sample data.
_IMPORT = re.compile(rb"^[ \t>.]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*\)|[ \t](?:.*\\\n)*.*)", re.MULTILINE)
_NAMED_FOLDER = re.compile(rb"""["'][\w./]*\b(tests?)[/."']""")


class SuiteFinder:
    """A finder of a package's unused test files. Pass every Python file to `see` before calling `unused`.

    Paths are relative to the prefix.
    """

    def __init__(self) -> None:
        self._suspects: dict[str, str] = {}
        """A map from each test module and data file to the folder of its suite."""
        self._imports: dict[str, set[str]] = {}
        """A map from each Python file to those of its imported names that contain `test`."""
        self._folders_named: dict[str, set[str]] = {}

    def suspects(self, path: str) -> bool:
        """Record `path`, and return whether it looks like a test file that may turn out to be unused."""
        if (suite := _IN_A_SUITE.fullmatch(path)) and (_TEST_MODULE.fullmatch(path) or not _CODE.fullmatch(path)):
            self._suspects[path] = suite[1]
        return path in self._suspects

    def see(self, path: str, source: bytes) -> None:
        if b"test" not in source:
            return
        statements = (b" ".join(parts) for parts in _IMPORT.findall(source))
        words = (word for statement in statements if b"test" in statement for word in re.findall(rb"\w+", statement))
        self._imports[path] = {word.decode() for word in words if b"test" in word}
        if not (_IN_A_SUITE.fullmatch(path) or _TEST_MODULE.fullmatch(path)):
            named = {name.decode() for name in _NAMED_FOLDER.findall(source)}
            self._folders_named[path] = named | self._imports[path] & {"test", "tests"}

    def unused(self) -> set[str]:
        modules = set(filter(_TEST_MODULE.fullmatch, self._suspects))
        # A folder counts as a suite only if it contains a test module.
        suites = {self._suspects[path] for path in modules} - self._suites_named()
        data = {path for path, suite in self._suspects.items() if suite in suites} - modules
        return data | self._never_imported(modules)

    def _suites_named(self) -> set[str]:
        """Return the paths of the test folders whose data must be kept, because code outside the tests may read it.

        If a file mentions `tests`, that counts for a folder of that name in each of the file's parent folders.
        """
        named = self._folders_named.items()
        return {f"{folder}/{name}" for path, names in named for name in names for folder in parents(path)}

    def _never_imported(self, modules: set[str]) -> set[str]:
        by_name = defaultdict(list)
        for path in modules:
            by_name[path.rpartition("/")[2].removesuffix(".py")].append(path)
        staying = [path for path in self._imports if path not in modules]
        for path in staying:
            staying += (module for name in self._imports.get(path, ()) for module in by_name.pop(name, ()))
        return modules.difference(staying)
