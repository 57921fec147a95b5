"""Adds the system libraries and programs that a cell's wheels need, which wheel metadata can't express."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names
from envkiln.cuda.packages import is_cuda_package, library_cuda_major
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.needed_settings import needed_settings
from envkiln.lock.pip.wheels import contents_of, linkage_of
from envkiln.lock.system.debian import system_apt
from envkiln.model.facts import debian_package_of, framework_of
from envkiln.model.lock import Lock
from envkiln.model.ubuntu import is_a_snap, is_ubuntu
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.needs import FROM_CONDA, Need
from envkiln.store.cache import Cache

_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
_OF_GLIBC = (
    "libc.so*",
    "libm.so*",
    "libmvec*",
    "libdl.*",
    "libpthread.*",
    "librt.*",
    "libutil.*",
    "libresolv.*",
    "ld-*",
)


class PackageNeeds(NamedTuple):
    apt: tuple[str, ...]
    settings: dict[str, dict[str, str]]
    """The cache folders, environment variables and files that the cell's packages need, keyed by the lock's field name.
    """
    notes: list[str]


def supplies_for(resolver: EnvironmentResolver, lock: Lock) -> PackageNeeds:
    """Return the Debian packages and settings that the cell's packages need but don't declare, with notes about them.

    They come from needs.yaml. An optional entry applies only if the cell requests the package by name, or lists the
    entry's purpose under `uses`.
    """
    cell, spec = resolver.cell, resolver.cell.spec
    wheels = {wheel.name for wheel in lock.pypi if not wheel.replaced_by} | (
        resolver.installed.keys() - {one.name for one in lock.pypi}
    )
    versions = {name: str(version) for name, version in resolver.versions.items()}
    versions |= {package.name: package.version for package in lock.conda}
    if "pytorch" in versions:
        versions.setdefault("torch", versions["pytorch"])
    has = {*(package.name for package in lock.conda), *spec.apt, *spec.feature_apt}
    inherited = parent.lock.needed_apt if (parent := cell.parent) and parent.has_layers else ()
    apt, notes, named = dict.fromkeys(inherited), [*resolver.gpu_libraries.notes()], _named(resolver)
    base, asked = resolver.solvers.base, list[tuple[str, Need]]()
    in_the_base = {path.rpartition("/")[2] for path in base.root.tree if ".so" in path} if base else set()
    for name, need in cell.folder.needs.of(versions):
        is_asked = need.use in spec.uses if need.use else name in wheels and (name in named or not need.optional)
        if not is_asked or (need.only_for_gpus and not cell.cuda):
            continue
        is_met = True
        for thing, supplier in {**need.links, **need.opens, **need.programs}.items():
            package, from_conda = supplier.removeprefix(FROM_CONDA), supplier.startswith(FROM_CONDA)
            # conda's libEGL and libGL only forward calls to a driver, so a back end still needs Debian's packages.
            if has & {package, *(() if need.variables else _conda_names(thing))} or package in apt:
                continue
            if thing in in_the_base:
                continue
            if is_a_snap(package, lock.os):
                notes.append(f"{name} needs {thing}, which Ubuntu has only as a snap; use `os: debian-12` to get it")
                is_met = False
            # A base image may have no apt, so in that case we only tell the user what to add.
            elif from_conda or spec.base or not cell.rules.adds_needed_packages:
                notes.append(f"{name} needs {thing}; add `{'conda' if from_conda else 'apt'}: [{package}]`")
                is_met = False
            else:
                apt[str(package)] = None
                system = "Ubuntu" if is_ubuntu(lock.os) else "Debian"
                notes.append(f"{system}'s {package} is added, since {name} needs {thing}")
        # Selecting a back end whose libraries are missing can break even `import`, so we skip its settings then.
        asked += [(name, need)] if is_met else []
    needs = cell.folder.needs.of(versions) if cell.rules.start_hook.caches else ()
    caches = {str(name): str(usual) for _, need in needs for name, usual in need.caches.items()}
    settings, remarks = needed_settings(resolver, lock, asked)
    return PackageNeeds(tuple(sorted(apt)), {"caches": dict(sorted(caches.items())), **settings}, [*notes, *remarks])


def _named(resolver: EnvironmentResolver) -> set[str]:
    """Return the projects that the cell requests, directly or through an extra such as gymnasium[mujoco]."""
    named = set(resolver.requested)
    for line in (line for line in resolver.wanted if "[" in line and requirement_name(line) in resolver.solution):
        extras = set(map(canonicalize_name, Requirement(line).extras))
        for needed in resolver.solution[requirement_name(line)].metadata.requires:
            if extras.intersection(map(canonicalize_name, _EXTRA.findall(needed))):
                named.add(requirement_name(needed))
    return named


def missing_libraries(resolver: EnvironmentResolver, lock: Lock, cache: Cache) -> Iterator[str]:
    """Yield a note for each requested wheel that links to a library which Debian has and the cell lacks."""
    cell, replaced = resolver.cell, {wheel.name for wheel in lock.pypi if wheel.replaced_by}
    chosen = (
        resolver.installed[name].candidate
        for name in sorted((resolver.requested - replaced) & resolver.installed.keys())
    )
    wheels = [one for one in chosen if one.is_compiled and not (is_cuda_package(one.name) or framework_of(one.name))]
    with ThreadPoolExecutor(4) as pool:
        linkages = list(pool.map(lambda wheel: linkage_of(wheel, resolver.pip.files), [] if cell.spec.base else wheels))
    base = resolver.solvers.base
    debs = [*(deb.name for deb in lock.debian), *(base.debs if base and not cell.spec.base else ())]
    has = {package.name for package in lock.conda} | {name.removesuffix("t64") for name in debs}
    wanted = {
        wheel.name: {
            package: library
            for library in linkage.libraries
            if _is_system_library(library)
            and (package := debian_package_of(library))
            and not has & {package, *_conda_names(library)}
        }
        for wheel, linkage in zip(wheels, linkages, strict=False)
    }
    known = _debian_names(resolver, cache) if any(wanted.values()) else set()
    for name, libraries in wanted.items():
        found = {package: library for package, library in libraries.items() if package in known}
        brought = _libraries_of_dependencies(resolver, name) if found else set()
        if found := {package: library for package, library in found.items() if library not in brought}:
            yield f"parts of {name} link to {', '.join(found.values())}; add `apt: [{', '.join(found)}]` for those"


def _libraries_of_dependencies(resolver: EnvironmentResolver, project: str) -> set[str]:
    """Return the file names in a project's compiled dependencies.

    PyQt, for one, ships its libraries in another wheel.
    """
    needed = (
        resolver.installed[name].candidate for name in resolver.installed[project].needs if name in resolver.installed
    )
    paths = (path for wheel in needed if wheel.is_compiled for path in contents_of(wheel, resolver.pip.files).checksums)
    return {path.rpartition("/")[2] for path in paths}


def _is_system_library(library: str) -> bool:
    return not (
        library_cuda_major(library)
        or is_among(library, (*_OF_GLIBC, *cuda_names().driver_libraries, "libcu*", "libnv*", "libnccl*"))
    )


def _conda_names(thing: str) -> set[str]:
    """Return the likely names of the conda package that provides a library or program."""
    stem = str(canonicalize_name(thing.partition(".so")[0]))
    bundles = ["ffmpeg"] if stem.startswith(("libav", "libsw")) else ["mpi"] if stem == "libmpi" else []
    return {stem, stem.removeprefix("lib"), *bundles}


def _debian_names(resolver: EnvironmentResolver, cache: Cache) -> set[str]:
    with system_apt(resolver.cell, resolver.solvers.base, cache) as apt:
        return {name.removesuffix("t64") for name in apt.run("apt-cache", "pkgnames").split()}
