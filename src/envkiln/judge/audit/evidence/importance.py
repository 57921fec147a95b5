"""Rates how much it matters that a file can't be loaded. Packages ship many files that they can do without."""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property

from envkiln.cuda.packages import library_cuda_major
from envkiln.image.inventory import InstalledPackage
from envkiln.judge.audit.evidence.known import is_optional
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Severity

_VARYING = re.compile(r"cuda|cpu|gpu|rocm|hip|xpu|avx|sse|nocublaslt|openmpi|mpich|impi|[\d_.-]+")


def family_of(path: str) -> str:
    """Return the path without version numbers and back-end names, so that alternative builds compare equal.

    For example, libtorchcodec_core5.so and libtorchcodec_core6.so are one family.
    """
    return _VARYING.sub("", path)


class Importance:
    def __init__(self, view: View, broken: Collection[str]) -> None:
        self._view, self._broken = view, broken

    def severity(self, path: str) -> Severity:
        view, role = self._view, self._view.role(path)
        if role == "program":
            return "error"
        if is_optional(path):
            return "note"
        if role == "extension" and view.import_graph.is_always_imported(path):
            return "error"
        owner = view.owner_of(path)
        if owner and self.is_the_gpu_code(path):
            return "error" if view.is_pips(owner) or role == "extension" else "warning"
        if self.has_a_working_alternative(path) and (owner or "-packages/" in path):
            return "note"
        if not owner:
            # No package owns the file, so the user copied it in and presumably needs it.
            return "error" if role == "extension" else "warning"
        return self._in_a_package(path, owner)

    def has_a_working_alternative(self, path: str) -> bool:
        return family_of(path) in self._working_families

    def is_the_gpu_code(self, path: str) -> bool:
        """Return whether the image loses a package's GPU support if ld.so can't load `path`.

        That is so if the image requests a GPU, `path` is one of the package's top-level GPU libraries, and all of those
        fail to load.
        """
        owner = self._view.owner_of(path)
        if not owner or owner.manager == "dpkg" or not (self._view.asks_for_gpus and self._is_for_gpus(path)):
            return False
        libraries = filter(self._is_for_gpus, self._entries.get(owner, ()))
        return path in self._entries.get(owner, ()) and all(library in self._broken for library in libraries)

    def _in_a_package(self, path: str, owner: InstalledPackage) -> Severity:
        view, entries = self._view, self._entries.get(owner, ())
        is_extension = view.role(path) == "extension"
        if self._is_for_gpus(path) and not view.asks_for_gpus and not (is_extension and entries == [path]):
            return "note"
        if is_extension and view.import_graph.is_only_tried(path, owner.files):
            return "warning"
        if not is_extension and self._adds_to_a_working_library(path, owner):
            return "note"
        if path in entries and all(entry in self._broken for entry in entries):
            return "error" if is_extension or view.is_pips(owner) else "note" if owner.manager == "dpkg" else "warning"
        return "warning" if is_extension else "note"

    def _adds_to_a_working_library(self, path: str, owner: InstalledPackage) -> bool:
        """Return whether `path` is named like an add-on to a working library of its package, as libcufile_rdma is to
        libcufile.
        """
        stem = posixpath.basename(path).partition(".so")[0]
        others = (other for other in owner.files if other in self._view.binaries and other not in self._broken)
        return any(stem.startswith(posixpath.basename(other).partition(".so")[0]) for other in others)

    def _is_for_gpus(self, path: str) -> bool:
        return path in self._view.kernels or any(map(library_cuda_major, self._view.binaries[path].elf.needed))

    @cached_property
    def _working_families(self) -> set[str]:
        return {family_of(path) for path in self._view.binaries if path not in self._broken}

    @cached_property
    def _entries(self) -> dict[InstalledPackage, list[str]]:
        """Return each package's top-level libraries, which are those that no other binary of the package links to."""
        view = self._view
        links = (link for link in view.all_links if link.provider)
        inner = {link.provider for link in links if view.owner_of(link.user) is view.owner_of(link.provider or "")}
        entries: dict[InstalledPackage, list[str]] = {}
        for path, binary in view.binaries.items():
            is_entry = path not in inner and not binary.elf.interpreter and ".so" in path and ".libs/" not in path
            if is_entry and (owner := view.owner_of(path)):
                entries.setdefault(owner, []).append(path)
        return entries
