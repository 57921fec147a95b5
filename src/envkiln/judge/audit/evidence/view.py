"""An image as the audit's rules see it. Each fact is computed once, when a rule first needs it."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

from envkiln.base.globs import is_among
from envkiln.base.versions import numbers
from envkiln.cuda.installed import FrameworkBuild, build_described_by, cuda_in_use, jax_build, runtime_versions
from envkiln.cuda.kernels import Kernels
from envkiln.cuda.names import cuda_names
from envkiln.cuda.packages import is_cuda_package
from envkiln.cuda.variables import asks_for_gpus, declared_cuda
from envkiln.image.binary import Binary
from envkiln.image.elf import PROCESSORS
from envkiln.image.inventory import InstalledPackage, installed_packages
from envkiln.image.labels import cell_name, is_a_cpu_cell
from envkiln.image.merged_tree import MergedTree
from envkiln.image.oci import Image
from envkiln.judge.audit.evidence.import_graph import ImportGraph, is_for_another_python
from envkiln.judge.audit.evidence.known import is_dormant, is_optional, known_files
from envkiln.judge.audit.evidence.loader import Link, Loader
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.model.facts import framework_of
from envkiln.model.paths import START_HOOK, SYSTEM_PATH
from envkiln.spec.language.requirements import requirement_name
from envkiln.spec.needs import Needs

Role = Literal["program", "extension", "library", "other"]
"""A binary's role: a program on PATH, a Python extension, a library on the loader's path, or other (a plugin, a helper
or data).
"""

_SITE_FOLDERS = ("/site-packages", "/dist-packages")
_EXTENSION = re.compile(r"\.(cpython-[^/.]+|abi3)\.so$")
_PYTHON = re.compile(r"(.*)/lib(?:64)?/(python\d+(?:\.\d+)?t?)/")


class View:
    def __init__(self, image: Image, scans: Sequence[Mapping[str, ScannedFile]], needs: Needs) -> None:
        self.image, self.env, self.scans, self.needs = image, image.env, scans, needs
        self.is_ours = cell_name(image) is not None
        self.asks_for_gpus = asks_for_gpus(self.env)
        self.workdir = str(image.settings.get("WorkingDir") or "/")
        self.path_folders = [one for one in self.env.get("PATH", SYSTEM_PATH).split(":") if one.startswith("/")]
        self.tree = MergedTree(scans)
        self.loader = Loader(self.tree, image.env, image.architecture, self.workdir)
        self.import_graph = ImportGraph(self.tree)

    @cached_property
    def binaries(self) -> dict[str, Binary]:
        """Return the binaries that are built for the image's architecture and that something may load, by path."""
        return {
            path: file.binary
            for path, file in self.tree.files.items()
            if file.binary and PROCESSORS[file.binary.elf.machine] == self.image.architecture and not is_dormant(path)
        }

    @cached_property
    def links(self) -> dict[str, list[Link]]:
        """Return each binary's direct and indirect library dependencies, by the binary's path."""
        return {
            path: self.loader.links(path, self.python_of(path), partial(self._presumed, path), self._opened_first(path))
            for path in self.binaries
        }

    @cached_property
    def all_links(self) -> set[Link]:
        return {link for links in self.links.values() for link in links}

    @cached_property
    def glibc(self) -> tuple[int, ...]:
        """Return the version of the image's glibc, or an empty tuple if the image has no glibc."""
        libraries = (self.binaries[path].elf for path in self.by_name.get("libc.so.6", ()))
        names = (name for library in libraries for name in library.versions_defined)
        return max((numbers(name[6:])[:2] for name in names if re.fullmatch(r"GLIBC_[\d.]+", name)), default=())

    @cached_property
    def packages(self) -> list[InstalledPackage]:
        """Return the installed packages, except Python distributions that are vendored inside other packages."""
        files = self.tree.files.items()
        found = installed_packages(
            {path: file.records for path, file in files if file.records and not is_dormant(path)}
        )
        return [package for package in found if package.manager != "pip" or package.folder.endswith(_SITE_FOLDERS)]

    @cached_property
    def owners(self) -> dict[str, InstalledPackage]:
        """Return the package that owns each file.

        For a Python distribution that conda or dpkg installed, that is the conda or Debian package.
        """
        ordered = sorted(self.packages, key=lambda package: package.manager != "pip")
        return {path: package for package in ordered for path in package.files}

    @cached_property
    def distributions(self) -> list[InstalledPackage]:
        return [package for package in self.packages if package.manager == "pip"]

    @cached_property
    def programs(self) -> set[str]:
        """Return the real paths of the programs on PATH, the image's command, known system programs and preloaded
        libraries.
        """
        names = {name for folder in self.path_folders for name in self.tree.names_in(folder)}
        started = filter(None, map(self.on_path, [*names, *self.image.command[:1]]))
        named = [*started, *known_files().system_programs, *self.loader.preloaded]
        return {real for path in named if (real := self.tree.resolve(path))}

    @cached_property
    def conda_prefixes(self) -> set[str]:
        return {package.folder for package in self.packages if package.manager == "conda"}

    @cached_property
    def library_folders(self) -> set[str]:
        of_conda = (f"{prefix}/lib" for prefix in self.conda_prefixes)
        folders = [*self.loader.library_path, *self.loader.defaults, "/usr/local/lib", *of_conda]
        return {real for folder in folders if (real := self.tree.resolve(folder))}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """Return the real paths of the libraries for each name.

        A name can be a file's name, a link's name or a soname.
        """
        named: dict[str, dict[str, None]] = {}
        for path, file in self.tree.files.items():
            if (file.binary or file.target) and ".so" in path and (real := self.tree.resolve(path)) in self.binaries:
                for name in (posixpath.basename(path), self.binaries[real].elf.soname):
                    named.setdefault(name, {})[real] = None
        return {name: list(paths) for name, paths in named.items()}

    @cached_property
    def kernels(self) -> dict[str, Kernels]:
        found = {path: binary.kernels for path, binary in self.binaries.items() if binary.kernels}
        opaque = (path for path in found if is_among(path, cuda_names().opaque_kernels))
        return found | {path: replace(found[path], has_functions=False) for path in opaque}

    @cached_property
    def framework_builds(self) -> list[FrameworkBuild]:
        texts = ((path, file.text) for path, file in self.tree.files.items() if file.text and not is_dormant(path))
        builds = [build_described_by(path, text) for path, text in texts]
        for jaxlib in (package for package in self.distributions if package.name == "jaxlib"):
            beside = (package.name for package in self.distributions if package.folder == jaxlib.folder)
            binaries = (path.removeprefix(f"{jaxlib.folder}/") for path in self.binaries)
            builds.append(jax_build(jaxlib.record_path, beside, binaries))
        return [build for build in builds if build]

    @cached_property
    def cuda_runtimes(self) -> list[str]:
        return runtime_versions(self.binaries)

    @property
    def cuda(self) -> str | None:
        return cuda_in_use(self.framework_builds, self.cuda_runtimes, declared_cuda(self.env))

    @property
    def is_for_gpus(self) -> bool:
        return self.asks_for_gpus or bool(not is_a_cpu_cell(self.image) and (self.cuda_runtimes or self.kernels))

    def fix(self, in_a_matrix: str, elsewhere: str) -> str:
        """Return the advice to show with a finding.

        For an image that envkiln built, the advice is to add the matrix line `in_a_matrix`. Any other image gets the
        general advice `elsewhere`, followed by that line.
        """
        return f"add `{in_a_matrix}`" if self.is_ours else f"{elsewhere} (in a matrix: `{in_a_matrix}`)"

    def on_path(self, name: str) -> str | None:
        """Return the executable that a command with this first word would start, or None if there is none."""
        paths = [posixpath.join(self.workdir, name)] if "/" in name else [f"{one}/{name}" for one in self.path_folders]
        return next((path for path in paths if (file := self.tree.file(path)) and file.is_executable), None)

    def role(self, path: str) -> Role:
        if is_optional(path) or is_for_another_python(path):
            return "other"
        if path in self.programs:
            return "program"
        binary = self.tree.files[path].binary
        if _EXTENSION.search(path) or (
            binary and binary.is_python_module and "-packages/" in path and path.endswith(".so")
        ):
            return "extension"
        return "library" if posixpath.dirname(path) in self.library_folders else "other"

    def python_of(self, path: str) -> str | None:
        """Return the Python interpreter that would load the shared object at `path`, or None if it is in no Python's
        lib folder.
        """
        match = _PYTHON.match(path)
        return self.tree.resolve(f"{match[1]}/bin/{match[2]}") if match and ".so" in posixpath.basename(path) else None

    def is_conda(self, path: str) -> bool:
        return any(path.startswith(f"{prefix}/") for prefix in self.conda_prefixes if prefix != "/usr")

    def is_pips(self, package: InstalledPackage) -> bool:
        """Return whether pip installed the package, rather than conda or dpkg."""
        return package.manager == "pip" and self.owners.get(package.record_path, package) is package

    def owner_of(self, path: str) -> InstalledPackage | None:
        return self.owners.get(path) or self.owners.get(path.removeprefix("/usr"))

    def of_package(self, path: str) -> str:
        """Return " (of PACKAGE)" to append to a path in a message, or nothing if no package owns the file."""
        return f" (of {owner})" if (owner := self.owner_of(path)) else ""

    def _opened_first(self, path: str) -> list[str]:
        """Return the libraries that envkiln's Python start-up hook loads before Python loads the file at `path`."""
        found = _PYTHON.match(path)
        has_hook = found and self.tree.file(f"{found[0]}site-packages/{START_HOOK}.pth")
        return [*filter(None, [self.tree.resolve(f"{found[1]}/lib/libstdc++.so.6")])] if found and has_hook else []

    def _comes_before(self, library: str, extension: str) -> bool:
        if "-packages/" not in library:
            return self.is_conda(library) and self.is_conda(extension)
        user, owner = self.owner_of(extension), self.owner_of(library)
        if not (user and owner) or user is owner or not self.is_pips(user):
            return True
        is_common = framework_of(owner.name) or is_cuda_package(owner.name) or not self.is_pips(owner)
        return bool(is_common) or owner.name in map(requirement_name, user.record.requires)

    def _presumed(self, start: str, name: str) -> str | None:
        """Return the copy of library `name` that a process has probably loaded before it loads `start`, or None.

        The files alone can't show this, so it is a guess.
        """
        role, copies = self.role(start), self.by_name.get(name, [])
        if role == "program" or is_among(name, cuda_names().driver_libraries):
            return None
        if role == "extension":
            # Packages load their own and each other's libraries first, as `import torch` does for torchvision.
            copies = [one for one in copies if self._comes_before(one, start)]
        # A program loads a plugin, and a script starts a package's helper. Either may add search paths, so any copy
        # counts for those files, and none counts for others.
        elif not (self.owner_of(start) or (role == "other" and not self.binaries[start].elf.interpreter)):
            return None
        return max(copies, key=lambda copy: len(posixpath.commonpath([start, copy])), default=None)
