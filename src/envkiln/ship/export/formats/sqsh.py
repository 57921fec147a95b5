"""The format for enroot and Pyxis: a squashfs with the image's settings in /etc/environment, /etc/rc and /etc/fstab."""

import re
import shlex
from pathlib import Path

from envkiln.base.archives.entry import file
from envkiln.ship.export.packing.image import ImageToExport, exports
from envkiln.ship.export.packing.squashfs import write_squashfs

SUFFIX = ".sqsh"

# enroot reads /etc/environment line by line and expands ${NAME} from the host. Neither can be escaped.
_INEXPRESSIBLE = re.compile(r"\n|\$\{[A-Za-z_]\w*\}", re.ASCII)
_QUOTED = re.compile(r"""["'].*["']\s*""")
# Pyxis disables the entrypoint by writing `exec "$@"` to /etc/rc.local, so /etc/rc must source that file. The image's
# own rc.local is a boot script, so it is emptied.
_SOURCE_RC_LOCAL = "[ ! -s /etc/rc.local ] || . /etc/rc.local\n"


def write(source: ImageToExport, path: Path) -> None:
    env = source.image.env
    late = {name: value for name, value in env.items() if _INEXPRESSIBLE.search(value)}
    for name in late:
        source.reporter.warn(
            f"{source.name}: enroot's /etc/environment can't express the value of {name}, so /etc/rc sets it, "
            "and a job can't override it"
        )
    workdir = shlex.quote(source.image.settings.get("WorkingDir") or "/")
    texts = {
        "etc/environment": "".join(_assignment(name, value) for name, value in env.items() if name not in late),
        "etc/rc": f"{exports(late)}cd {workdir} || exit\nunset OLDPWD\n{_SOURCE_RC_LOCAL}{source.start_script}",
        "etc/rc.local": "",
        "etc/fstab": "",
    }
    write_squashfs(source, {name: file(text.encode()) for name, text in texts.items()}, path)


def _assignment(name: str, value: str) -> str:
    """Return a line for /etc/environment. enroot strips one pair of quotes, so a quoted value gets another pair."""
    return f'{name}="{value}"\n' if _QUOTED.fullmatch(value) else f"{name}={value}\n"
