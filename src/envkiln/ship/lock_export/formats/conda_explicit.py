"""An @EXPLICIT list, which conda and micromamba install without solving."""

from urllib.parse import unquote

from envkiln.base.formatting import counted
from envkiln.model.closure import dependencies_first
from envkiln.ship.lock_export.context import LockExport

FILE = "explicit.txt"
NAME_PATTERN = r"(?!.*\.ya?ml$).+"


def text(export: LockExport) -> str:
    lock = export.lock
    if not lock.conda:
        hint = "export `requirements` or `pylock` instead"
        raise export.cell.error("has no conda packages", hint=hint)
    lines = [
        f"# {export.title}",
        "# Install it with: micromamba create --name NAME --file FILE",
        f"# platform: {export.cell.platform.conda_subdir}",
        "@EXPLICIT",
    ]
    # Link scripts run in the order of the list.
    for package in dependencies_first(lock.conda):
        if not package.replaced_by:
            # Installers parse the version from the file name without decoding it, so write the name unquoted.
            channel, _, file = export.fetcher.conda_url(package).rpartition("/")
            lines.append(f"{export.public(channel)}/{unquote(file)}#{package.sha256}")
    replaced = [package.name for package in lock.conda if package.replaced_by]
    export.warn_of(replaced, "left out, since the image has wheels in their place")
    if others := len(lock.pypi) + sum(source.name not in export.cell.spec.sources for source in lock.sources):
        export.warn(f"the image also has {counted(others, 'package')} from pip, which `--export requirements` adds")
    export.warn_of([*export.cell.spec.sources], "left out, since the image builds them from `sources`")
    if export.cell.spec.base_python:
        export.warn("Python and its packages are left out, since the image has them from its base")
    return "".join(f"{line}\n" for line in lines)
