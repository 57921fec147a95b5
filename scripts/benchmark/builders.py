"""Wraps each builder in a function that builds and pushes a cell. All start with only the OS base."""

import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.daemons import docker_daemon
from benchmark.dockerfile import write_context
from benchmark.stage import Registry, Stage
from envkiln.base.process import Argument, output_of
from envkiln.spec.cell import Cell

Work = Callable[[], object]
Prepare = Callable[[Cell, str], Work]
"""A function that takes a cell and a way to build it, and returns the work to time."""


@contextmanager
def envkiln(stage: Stage, registry: Registry) -> Iterator[Prepare]:
    """Prepare envkiln to `build`, `push` or `publish`. The last adds the audit, the SBOM and the provenance."""
    stage.empty_the_cache()

    def prepare(cell: Cell, way: str) -> Work:
        project = stage.project_of(cell)

        def run(command: str, *words: Argument) -> None:
            line = [sys.executable, "-m", "envkiln", command, f"-f{project.matrix.path}", f"-o{project.layout.path}"]
            output_of([*line, cell.name, *words], env={"ENVKILN_CACHE": str(project.cache.path)}, cwd=stage.folder)

        def publish() -> None:
            run("build", "--frozen")
            run("publish", "--to", registry.address)

        flags = ["--push", registry.address] if way == "push" else []
        return publish if way == "publish" else lambda: run("build", "--frozen", *flags)

    yield prepare


@contextmanager
def buildkit(stage: Stage, registry: Registry) -> Iterator[Prepare]:
    with docker_daemon() as docker, TemporaryDirectory(dir=stage.folder) as empty:
        docker("pull", registry.base)

        def prepare(cell: Cell, way: str) -> Work:
            context = next((path.as_path() for path in cell.spec.named_paths if path == "../app"), Path(empty))
            write_context(context, stage.project_of(cell), cell, registry.base)
            command = ["docker-buildx", "build", "--network=host", "--push", f"--tag={registry.reference(cell)}"]
            return lambda: output_of([*command, context], env=docker.env)

        yield prepare


@contextmanager
def buildah(stage: Stage, registry: Registry) -> Iterator[Prepare]:
    with TemporaryDirectory(dir=stage.folder) as folder:
        context, own = Path(folder, "context"), {"TMPDIR": folder, "XDG_DATA_HOME": folder}
        Path(folder, "policy.json").write_text('{"default": [{"type": "insecureAcceptAnything"}]}')
        limits = (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC))
        ulimits = [f"--ulimit={name}={':'.join(map(str, resource.getrlimit(limit)))}" for name, limit in limits]

        def run(command: str, *words: Argument) -> None:
            storage = [f"--root={folder}/root", f"--runroot={folder}/run", "--storage-driver=overlay"]
            trust = ["--tls-verify=false", f"--signature-policy={folder}/policy.json"]
            output_of(["buildah", *storage, command, *trust, *words], env=own)

        def prepare(cell: Cell, way: str) -> Work:
            def build_and_push() -> None:
                flags = ["--layers", "--isolation=chroot", "--network=host", *ulimits]
                run("build", *flags, f"--tag={registry.reference(cell)}", context)
                run("push", registry.reference(cell))

            write_context(context, stage.project_of(cell), cell, registry.base)
            return build_and_push

        run("pull", registry.base)
        try:
            yield prepare
        finally:
            subprocess.run(["umount", "--quiet", "--recursive", f"{folder}/root/overlay"], capture_output=True)


Builder = Callable[[Stage, Registry], AbstractContextManager[Prepare]]
BUILDERS: dict[str, Builder] = {"envkiln": envkiln, "BuildKit": buildkit, "buildah": buildah}
