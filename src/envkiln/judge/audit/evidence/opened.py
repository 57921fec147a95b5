"""Finds the NVIDIA libraries that an image's GPU code opens by name, and that `dlopen` will not find."""

import posixpath
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from envkiln.base.globs import is_among
from envkiln.base.versions import major
from envkiln.cuda.libraries import GpuBinary, Soname, Wanted, cuda_majors_of, wanted_by
from envkiln.cuda.names import cuda_names
from envkiln.cuda.packages import is_cuda_package
from envkiln.image.inventory import InstalledPackage
from envkiln.judge.audit.evidence.importance import family_of
from envkiln.judge.audit.evidence.known import is_optional
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View
from envkiln.model.facts import framework_of
from envkiln.model.findings import Severity
from envkiln.spec.language.requirements import requirement_name

_LOOKS_IN_WHEELS = "cuda-pathfinder"


class Unopened(NamedTuple):
    path: str
    """The binary that calls `dlopen`, or the package's metadata file if only needs.yaml says that the package does."""
    user: str
    """A description of the binary or package that opens the library, for messages."""
    soname: Soname
    cuda: int | None
    """The major version of CUDA that the binary was built for."""
    severity: Severity
    elsewhere: str | None
    """The path of a copy of the library in a folder that the loader does not search."""


class _Opener(NamedTuple):
    path: str
    owner: InstalledPackage | None
    wanted: list[Wanted]


@lru_cache(maxsize=1)
def unopened_libraries(view: View) -> list[Unopened]:
    """Return the NVIDIA libraries that GPU code will fail to open.

    Return none for an image that doesn't request a GPU, because its code then runs on the CPU.
    """
    if not (view.asks_for_gpus and view.glibc):
        return []
    lacking = [(opener, [*_lacking(view, opener)]) for opener in _openers(view)]
    # A package may ship builds for several CUDA versions. If one has all its libraries, ignore the errors of the
    # others.
    complete = {
        family_of(opener.path)
        for opener, found in lacking
        if opener.path in view.kernels and all(one.severity != "error" for one in found)
    }
    return [
        one
        for opener, found in lacking
        for one in found
        if one.severity != "error" or family_of(opener.path) not in complete
    ]


def _openers(view: View) -> Iterator[_Opener]:
    """Yield the binaries and wheels that open NVIDIA libraries by name.

    Skip conda and Debian packages, frameworks and NVIDIA's own wheels, because those declare or bundle what they need.
    """
    for path, binary in view.binaries.items():
        if not binary.nvidia_names or is_optional(path) or is_among(path, cuda_names().toolkit_files):
            continue
        owner = view.owner_of(path)
        if owner and (not view.is_pips(owner) or is_cuda_package(owner.name) or framework_of(owner.name)):
            continue
        if loading_of(view).loads(path):
            own = [*map(posixpath.basename, owner.files if owner else ())]
            own += (name for name in binary.elf.needed if "-" in name)
            yield _Opener(path, owner, [*wanted_by(binary.as_a_gpu_binary(posixpath.basename(path)), own)])
    for package in filter(view.is_pips, view.distributions):
        for _, need in view.needs.of({package.name: package.version}):
            stated = wanted_by(GpuBinary.opening(need.gpu_libraries))
            wanted = [one._replace(is_essential=one.is_essential and not need.optional) for one in stated]
            yield _Opener(package.record_path, package, wanted)


def _lacking(view: View, opener: _Opener) -> Iterator[Unopened]:
    own = major(view.cuda) if view.cuda else None
    majors = cuda_majors_of(opener.wanted)
    cuda = own if not majors or own in majors else max(majors)
    for wanted in opener.wanted:
        if wanted.is_linked or any(_is_found(view, opener, name) for name in wanted.names):
            continue
        copies = ((name, copy) for name in wanted.names for copy in view.by_name.get(name.text, ()))
        soname, copy = next(copies, ((cuda and wanted.name_for(cuda)) or wanted.names[0], None))
        if copy and _is_loaded_first(view, opener, copy):
            continue
        # A framework loads its own copies of these libraries, so the code may work if the framework is imported first.
        may_work = copy and any(build.cuda is not None for build in view.framework_builds)
        severity: Severity = "error" if wanted.is_essential and not may_work else "warning"
        is_binary = opener.path in view.binaries
        user = posixpath.basename(opener.path) + view.of_package(opener.path) if is_binary else str(opener.owner)
        yield Unopened(opener.path, user, soname, cuda, "note" if wanted.library.optional else severity, copy)


def _is_found(view: View, opener: _Opener, name: Soname) -> bool:
    host = view.python_of(opener.path if opener.path in view.binaries else f"{opener.path}.so")
    if opener.path in view.binaries and any(link.name == name.text for link in view.links[opener.path]):
        return True
    return bool(view.loader.opened_by(opener.path if opener.path in view.binaries else host or "", name.text, host))


def _is_loaded_first(view: View, opener: _Opener, copy: str) -> bool:
    """Return whether Python code is likely to load the NVIDIA library at `copy` before `opener` calls `dlopen` for it.

    That is so if the opener's package requires the wheel that contains `copy`, cuda-toolkit, cuda-pathfinder or a
    framework.
    """
    holder, owner = view.owner_of(copy), opener.owner
    if not owner:
        return False
    named = set(map(requirement_name, owner.record.requires))
    always = (requirement_name(line) for line in owner.record.requires if "extra" not in line)
    is_named = holder and not named.isdisjoint([holder.name, "cuda-toolkit"])
    return bool(is_named) or _LOOKS_IN_WHEELS in named or any(map(framework_of, always))
