"""Plans the top layer: what the image knows about itself. It is small, since every change touches it."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from envkiln.base.addresses import is_address
from envkiln.base.archives.entry import file
from envkiln.base.archives.hashing import tree_hash
from envkiln.cuda.packages import CONDA_VERSION_PACKAGES
from envkiln.model.editions import editions
from envkiln.model.facts import frameworks
from envkiln.model.lock import Lock
from envkiln.model.lock_file import lock_text
from envkiln.model.paths import CONDA_CLI_PREFIX, CONDA_PREFIX, RECORDS, START_HOOK
from envkiln.plan.environment import final_env
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import FilesLayer
from envkiln.spec.cell import Cell
from envkiln.spec.pip_sources import named_directs

# PyTorch 2 names a cache folder after the user as it makes an optimizer, and fails for a uid with no name.
_NAME_THE_UID = """\
import os, pwd

try:
    "USER" in os.environ or pwd.getpwuid(os.getuid())
except KeyError:
    os.environ["USER"] = "uid%d" % os.getuid()
"""
_START = Path(__file__).parent / "hooks" / "start.py"
_CACHES = {"XDG_CACHE_HOME": ".cache", "XDG_CONFIG_HOME": ".config", "CUDA_CACHE_PATH": ".nv/ComputeCache"}
_START_CONDA = f"""\
#!/bin/sh
export CONDA_ROOT_PREFIX={CONDA_PREFIX}
exec {CONDA_CLI_PREFIX}/bin/conda "$@"
"""


def plan_records(cell: Cell, lock: Lock, base_env: Mapping[str, str]) -> FilesLayer:
    texts = {
        **image_records(cell, lock),
        # Debian's /etc/profile resets PATH for login shells.
        "etc/profile.d/envkiln.sh": f"export PATH={shlex.quote(final_env(cell, base_env, {})['PATH'])}\n",
    }
    if not cell.spec.base_python:
        texts |= {f"{CONDA_PREFIX[1:]}/{path}": text for path, text in _conda_records(cell, lock).items()}
    if editions()[cell.edition].meets_needs:
        texts |= _start_hook(cell, lock)
    tree = {path: file(text.encode()) for path, text in texts.items()}
    if lock.conda_cli:
        tree[f"{CONDA_PREFIX[1:]}/bin/conda"] = file(_START_CONDA.encode(), executable=True)
    return FilesLayer("spec and lock", tree, tree_hash(tree))


def image_records(cell: Cell, lock: Lock) -> dict[str, str]:
    """By their paths in the image."""
    return {
        f"{RECORDS}/spec.json": json.dumps(_spec(cell, lock), indent=2) + "\n",
        f"{RECORDS}/lock.json": lock_text(lock.as_in_the_image()),
    }


def _spec(cell: Cell, lock: Lock) -> dict[str, object]:
    record = cell.record(with_settings=editions()[cell.edition].records_settings)
    return record | {"pip": sorted({*record["pip"], *(name for name, _ in named_directs(cell, lock))})}


def _start_hook(cell: Cell, lock: Lock) -> dict[str, str]:
    python, needs = python_of(cell, lock), lock.caches
    hook = f"{python.prefix[1:]}/{python.site_packages}/{START_HOOK}"
    text = _START.read_text().replace("CACHES = {}", f"CACHES = {json.dumps(_CACHES | needs)}")
    return {f"{hook}.py": text, f"{hook}.pth": f"import {START_HOOK}\n"}


def _conda_records(cell: Cell, lock: Lock) -> dict[str, str]:
    """By path in the prefix. With them `conda install` keeps what was asked for, and a framework's CUDA build."""
    held = {*CONDA_VERSION_PACKAGES, *(framework.variant for framework in frameworks().values())}
    pins = [f"{package.name} {package.version} {package.build}" for package in lock.conda if package.name in held]
    needed = {name for package in lock.conda for name in package.needs}
    asked_for = sorted({"python", *(package.name for package in lock.conda if package.name not in needed)})
    channels = [str(channel) for channel in cell.spec.channels if not is_address(channel)]
    hook = f"{python_of(cell, lock).site_packages}/envkiln_user"
    names_the_uid = "pytorch" in cell.frameworks and not editions()[cell.edition].meets_needs
    hooks = {f"{hook}.py": _NAME_THE_UID, f"{hook}.pth": "import envkiln_user\n"} if names_the_uid else {}
    return hooks | {
        "conda-meta/history": f"==> 2020-01-01 00:00:00 <==\n# cmd: envkiln build\n# update specs: {asked_for}\n",
        "conda-meta/pinned": "\n".join([f"python {cell.python_series}.*", *pins]) + "\n",
        ".condarc": json.dumps({"channels": channels, "channel_priority": "strict", "auto_update_conda": False}) + "\n",
    }
