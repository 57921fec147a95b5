"""Runs a project's build backend to get its metadata, in a sandbox with no network and none of this host's files."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envkiln.base.archives.entry import Tree
from envkiln.base.archives.folder import write_folder
from envkiln.base.archives.spool import Spool
from envkiln.base.archives.trees import stacked
from envkiln.base.hashing import fingerprint
from envkiln.base.platforms import host_platform
from envkiln.install.conda import installed_conda
from envkiln.install.wheel import installed_wheel
from envkiln.lock.conda.solver import CondaSolver, Unsolvable
from envkiln.lock.pip.candidate import CoreMetadata, read_metadata
from envkiln.lock.pip.code import PythonProject
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.lock.system.base_image import BaseImage
from envkiln.model.lock import CondaPackage, PyPIPackage
from envkiln.model.paths import SYSTEM_PATH, PythonPaths, search_path
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.interface import Mount, Sandbox
from envkiln.spec.language.requirements import requirement_name
from envkiln.store.fetch.fetcher import Fetcher
from envkiln.tools.apt import apt_root

_PYTHON, _TOOLS = "/opt/envkiln-python", "/tmp/tools"
_LINES_SHOWN = 12

UNDECLARED_TOOLS = {
    "cython": "cython",
    "packaging": "packaging",
    "pkg_resources": "setuptools<81",
    "pybind11": "pybind11",
}
"""The requirement to add for each module that setup.py files often import without declaring it."""


class BackendFailed(Exception):
    """The error for a build backend that failed. Its message is the last lines of the backend's output."""

    def __init__(self, output: str, *, has_started: bool = True) -> None:
        super().__init__("\n".join(output.strip().splitlines()[-_LINES_SHOWN:]))
        self.output, self.has_started = output, has_started

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        errors = [line for line in lines if re.match(r"[\w.]*(error|exception):", line, re.IGNORECASE)]
        return (errors or lines or ["it printed nothing"])[-1]


@dataclass(frozen=True)
class BackendRunner:
    python: Interpreter
    conda: CondaSolver
    fetcher: Fetcher
    base: BaseImage | None
    solve_tools: Callable[[Sequence[str], Interpreter], Sequence[PyPIPackage]]

    def metadata(
        self, code: Tree, subdirectory: str, project: PythonProject, variables: Mapping[str, str]
    ) -> CoreMetadata:
        system = project.build_system
        declared = [*system["requires"], *undeclared_tools(project), *(["numpy"] if project.imports("numpy") else [])]
        of_base = self.base.image.env.get("PATH", "") if self.base else ""
        variables = {
            **variables,
            **dict.fromkeys(project.variables("SKIP_CUDA_BUILD"), "TRUE"),
            "PATH": search_path([f"{_TOOLS}/bin:{_PYTHON}/bin", of_base, SYSTEM_PATH]),
            "PYTHONPATH": f"{_TOOLS}/site-packages",
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
        }
        command = ["/usr/bin/env", "python3", "/tmp/ask.py", system["build-backend"], *system.get("backend-path", ())]
        asked: list[str] = []
        for _ in range(2):
            with self.fetcher.cache.scratch() as work:
                self._prepare_folder(
                    work, code, [line for line in (*declared, *asked) if requirement_name(line) != "torch"]
                )
                sandbox = self._sandbox()
                mounts = [*sandbox.mounts, Mount(work, "/tmp")]
                outcome = replace(sandbox, env=variables, mounts=mounts, workdir=f"/tmp/src/{subdirectory}").capture(
                    command
                )
                known, asked = asked, json.loads(_read_output(work, "asked.json") or "[]")
                if metadata := _read_output(work, "METADATA"):
                    return read_metadata(metadata)._replace(builds_with=tuple(asked))
                has_started = (work / "started").exists()
                if asked == known:
                    break
        raise BackendFailed(outcome.stdout + outcome.stderr, has_started=has_started)

    def _prepare_folder(self, work: Path, code: Tree, requirements: Sequence[str]) -> None:
        paths = PythonPaths(self.python.series, "/usr/bin/env python3", _TOOLS, "site-packages")
        try:
            wheels = self.solve_tools(requirements, replace(self.python, platform=host_platform()))
        except Unsolvable as error:
            raise BackendFailed(f"its build requirements are not available: {error}") from None
        with Spool(work) as spool:
            trees = [installed_wheel(self.fetcher.get(wheel), wheel.file, paths, spool) for wheel in wheels]
            write_folder(work / "tools", stacked(trees))
        write_folder(work / "src", code)
        (work / "ask.py").write_bytes(Path(__file__).with_name("ask_backend.py").read_bytes())

    def _sandbox(self) -> Sandbox:
        """Return the sandbox for the backend.

        It has the host's architecture, because metadata is not worth emulation.
        """
        cache = self.fetcher.cache
        base = self.base if self.base and self.python.platform == host_platform() else None
        sandbox = Sandbox(sandbox_kind(cache), base.root.path if base else apt_root(cache), building=True)
        if base and base.cell.spec.base_python:
            return sandbox
        solver = replace(self.conda, platform=host_platform(), cuda=None, preferred=())
        packages = solver.solve([f"python={self.python.series}"])
        python = cache.ensure("tools", f"python-{fingerprint(packages)[:16]}", lambda to: self._install(packages, to))
        return replace(sandbox, mounts=[Mount(python, _PYTHON, "ro-bind")])

    def _install(self, packages: Sequence[CondaPackage], to: Path) -> None:
        with Spool(to.parent) as spool:
            archives = ((self.fetcher.get(package), package) for package in packages if package.noarch != "python")
            write_folder(
                to, stacked(installed_conda(path, package, _PYTHON, None, spool) for path, package in archives)
            )


def undeclared_tools(project: PythonProject) -> list[str]:
    return [tool for module, tool in UNDECLARED_TOOLS.items() if project.insists_on(module)]


def _read_output(work: Path, name: str) -> bytes:
    """Return the contents of a file that the backend wrote, or no bytes if it is missing or is a symlink.

    The project's code is untrusted, and a symlink could point at this host's files.
    """
    return path.read_bytes() if (path := work / name).is_file() and not path.is_symlink() else b""
