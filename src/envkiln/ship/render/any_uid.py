"""The rendered step that gives any uid a name and a home, as layers/any_uid.py does for a built image."""

import posixpath
from pathlib import Path

from envkiln.base.archives.entry import file
from envkiln.model.ordinary_system import SCRIPTS as IMAGE_SCRIPTS
from envkiln.model.ordinary_system import nss_module_file
from envkiln.ship.render.context import Context
from envkiln.ship.render.model import BuildMount, Run
from envkiln.spec.cell import Cell


def any_uid_step(cell: Cell, context: Context) -> Run:
    """Return the Dockerfile step that gives any uid a user name and a home, and add its files to `context`.

    The files get a folder for each edition, so that the output for older editions doesn't change.
    """
    mount, module = BuildMount(f"shared/any-uid-{cell.edition}"), nss_module_file(cell.platform)
    for path in (
        Path(__file__).with_name("install_any_uid.sh"),
        *map(cell.rules.path, [*IMAGE_SCRIPTS.values(), module]),
    ):
        context.tree[f"{mount.source}/{path.name}"] = file(path.read_bytes())
    command = ["bash", f"{mount.target}/install_any_uid.sh", posixpath.basename(module)]
    return Run("A name and a home for any uid, and the command's init", [command], [mount])
