"""The best Dockerfile that we can write for a lock. Nothing is solved, and packages stay in cache mounts."""

import shlex
import shutil
import ssl
from pathlib import Path

import uv

from envkiln import Project
from envkiln.base.atomic import link_or_copy
from envkiln.model.lock import CondaPackage, PyPIPackage
from envkiln.spec.cell import Cell
from envkiln.store.fetch.mirrors import index_urls

_RUN = """\
RUN --mount=type=cache,target=/cache --mount=type=bind,source=tools,target=/mnt/tools \\
    --mount=type=bind,source={name}.txt,target=/mnt/list.txt \\
    export SSL_CERT_FILE=/mnt/tools/trusted.pem MAMBA_ROOT_PREFIX=/cache/mamba XDG_CACHE_HOME=/cache && {command}
"""
_MICROMAMBA = "/mnt/tools/micromamba install --quiet --yes --ssl-verify /mnt/tools/trusted.pem --file /mnt/list.txt"
_APPLICATION = ("weights.bin", "pyproject.toml", "src")
_LINKING = "--always-copy --no-pyc"
_UV = "/mnt/tools/uv pip install --quiet --no-deps --require-hashes --python /opt/conda/bin/python"


def write_context(folder: Path, project: Project, cell: Cell, base: str) -> None:
    """Return a Dockerfile that fetches the large packages concurrently, and installs each in its own step."""
    if not (tools := folder / "tools").exists():
        tools.mkdir(parents=True)
        needed = {"micromamba": shutil.which("micromamba"), "uv": uv.find_uv_bin()}
        for name, path in (needed | {"trusted.pem": ssl.get_default_verify_paths().cafile}).items():
            link_or_copy(Path(str(path)).resolve(), tools / name)
    lock, steps = project.locks.current(cell), []
    fetcher = project.builder.prepare(cell, lock).provider.fetcher

    def step(name: str, lines: list[str], command: str) -> None:
        (folder / f"{name}.txt").write_text("\n".join(lines) + "\n")
        steps.append(_RUN.format(name=name, command=command))

    def conda(name: str, packages: list[CondaPackage], flags: str) -> None:
        lines = ["@EXPLICIT", *(f"{fetcher.conda_url(package)}#{package.sha256}" for package in packages)]
        step(name, lines, f"mkdir -p /opt/conda/conda-meta && {_MICROMAMBA} --prefix /opt/conda {flags}")

    def pip(name: str, wheels: list[PyPIPackage], flags: str) -> None:
        lines = [f"{wheel.name}=={wheel.version} --hash=sha256:{wheel.sha256}" for wheel in wheels]
        step(f"pip-{name}", lines, f"{_UV} {flags} --default-index {index_urls(())[-1]} -r /mnt/list.txt")

    # Packages for any Python need one that is installed.
    large = sorted(
        (package for package in lock.conda if package.size >= lock.rules.tiers.large_bytes),
        key=lambda package: -package.size,
    )
    large = [package for package in large if package.name != "python" and package.noarch != "python"]
    if large:
        conda("large", large, "--download-only")
    for package in large:
        conda(package.name, [package], _LINKING)
    conda("rest", [package for package in lock.conda if package not in large], _LINKING)
    large_wheels = [wheel for wheel in lock.pypi if (wheel.size or 0) >= lock.rules.tiers.large_bytes]
    if large_wheels:
        pip("large-wheels", large_wheels, "--link-mode symlink --target /cache/fetched")
    for wheel in large_wheels:
        pip(wheel.name, [wheel], "--link-mode copy")
    pip("wheels", [wheel for wheel in lock.pypi if wheel not in large_wheels], "--link-mode copy")
    if cell.spec.bytecode:
        # Some packages hold files that are not valid Python.
        flags = f"-qq -j0 -x {shlex.quote(lock.rules.building.uncompiled or '^$')}"
        steps.append(f"RUN /opt/conda/bin/python -m compileall {flags} /opt/conda/lib/python3.*/ || true\n")
    # What changes least comes first.
    steps += (f"COPY {name} /app/{name}\n" for name in _APPLICATION if (folder / name).exists())
    (folder / "Dockerfile").write_text(f"FROM {base}\nENV PATH=/opt/conda/bin:/usr/bin:/bin\n{''.join(steps)}")
