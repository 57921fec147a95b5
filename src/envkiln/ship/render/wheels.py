"""Writes the list of wheels for pip, including wheels that are on no index."""

from collections.abc import Sequence
from pathlib import Path

from envkiln.base.addresses import is_address
from envkiln.base.archives.folder import read_file
from envkiln.base.secrets import without_credentials
from envkiln.model.lock import PyPIPackage
from envkiln.ship.render.context import Context
from envkiln.ship.render.model import BuildMount
from envkiln.spec.cell import Cell
from envkiln.spec.pip_sources import direct_of


def wheel_list(cell: Cell, wheels: Sequence[PyPIPackage], context: Context, mounts: list[BuildMount]) -> str:
    """Return a hashed requirements file for the wheels, and add a mount for each local wheel to `mounts`."""
    lines = [f"--find-links {without_credentials(page)}" for page in cell.spec.pip.find_links if is_address(page)]
    for wheel in wheels:
        if path := local_file(cell, wheel):
            mounts.append(copy := context.share(wheel.name, {wheel.file: read_file(path)}))
            requirement = f" @ file://{copy.target}/{wheel.file}"
        elif direct := direct_of(cell, wheel.asked):
            requirement = f" @ {without_credentials(direct.place)}"
        else:
            requirement = f"=={wheel.version}"
        lines.append(f"{wheel.name}{requirement} --hash=sha256:{wheel.sha256}")
    return "".join(f"{line}\n" for line in lines)


def local_file(cell: Cell, pin: PyPIPackage) -> Path | None:
    if direct := direct_of(cell, pin.asked):
        return direct.place.as_path() if direct.is_local else None
    paths = (folder.as_path() / pin.file for folder in cell.spec.pip.find_links if not is_address(folder))
    return next((path for path in paths if path.is_file()), None)
