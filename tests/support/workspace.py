"""A user's folder with a matrix in it, driven through the real command line."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from envkiln import Project
from support.forked import Forked, can_fork

CHECKOUT = Path(__file__).parents[2]


@dataclass
class Workspace:
    path: Path
    cache: Path
    env: dict = field(default_factory=dict)

    @property
    def matrix(self):
        return self.path / "environments" / "matrix.yaml"

    @property
    def layout(self):
        return self.path / "build" / "oci"

    @property
    def project(self):
        return Project(self.matrix, layout=self.layout, cache=self.cache)

    @property
    def lock_file(self):
        """Of a matrix with one cell."""
        (path,) = self.path.glob("environments/locks/*/*.json")
        return path

    def locked(self, kind):
        """The versions of its conda, pypi or debian packages."""
        return {pin["name"]: pin["version"] for pin in json.loads(self.lock_file.read_text()).get(kind, ())}

    def write(self, name, text):
        """A file under environments/."""
        path = self.path / "environments" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def extend(self, text):
        """Add keys to the last environment."""
        self.matrix.write_text(
            self.matrix.read_text() + textwrap.indent(textwrap.dedent(text).strip("\n"), "    ") + "\n"
        )

    def edit(self, old, new):
        assert old in self.matrix.read_text()
        self.matrix.write_text(self.matrix.read_text().replace(old, new))

    def copy_to(self, path):
        """The matrix and its locks, on the same cache."""
        shutil.copytree(self.path / "environments", path / "environments")
        return Workspace(path, self.cache, dict(self.env))

    def variables(self, env=None):
        return {**os.environ, "ENVKILN_CACHE": str(self.cache), **self.env, **(env or {})}

    def fork(self, *words, env=None, **options):
        return Forked(list(map(str, words)), self.path, self.variables(env), **options)

    def start(self, *words, env=None, under=(), **options):
        command = [*under, sys.executable, "-m", "envkiln", *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.path, env=self.variables(env), text=True, **pipes | options)

    def envkiln(self, *words, status=0, env=None, **options):
        is_plain = not options and can_fork({**self.env, **(env or {})})
        process = self.fork(*words, env=env) if is_plain else self.start(*words, env=env, **options)
        stdout, stderr = process.communicate()
        assert process.returncode == status, f"status {process.returncode}\n{stdout}\n{stderr}"
        assert "\nTraceback" not in f"\n{stderr}" or words[0] == "run", stderr
        return subprocess.CompletedProcess(words, status, stdout, stderr)

    def json(self, *words, **options):
        return json.loads(self.envkiln(*words, "--json", **options).stdout)

    def shell(self, cell, script, *flags, status=0):
        """What a script prints in a built image."""
        return self.envkiln("run", cell, *flags, "--", "bash", "-ec", script, status=status).stdout.strip()

    def files(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}
