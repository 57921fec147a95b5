"""Plans the top layer, in which the image records its own spec and lock. Every change affects it, so it is small."""

import json
import shlex
from collections.abc import Mapping

from envkiln.base.addresses import is_address
from envkiln.base.archives.entry import file
from envkiln.base.archives.hashing import tree_hash
from envkiln.model.lock import Lock
from envkiln.model.lock_file import lock_text
from envkiln.model.paths import CONDA_PREFIX, RECORDS
from envkiln.plan.environment import final_env
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import FilesLayer, RecordsOverSteps, Stack
from envkiln.spec.cell import Cell
from envkiln.spec.pip_sources import named_directs


def plan_records(cell: Cell, lock: Lock, base_env: Mapping[str, str], steps: Stack = ()) -> FilesLayer:
    own = {*cell.spec.files, *cell.spec.downloads}
    texts = {
        **{path[1:]: text for path, text in lock.needed_files.items() if path not in own},
        **image_records(cell, lock),
        # Debian's /etc/profile resets PATH for login shells.
        "etc/profile.d/envkiln.sh": f"export PATH={shlex.quote(final_env(cell, base_env, {})['PATH'])}\n",
    }
    conda, hook = {} if cell.spec.base_python else _conda_records(cell, lock), _start_hook(cell, lock)
    # Rendered Dockerfiles write the files in this order, and the output for a released lock must not change.
    texts |= hook | conda if cell.rules.start_hook.only_with_condas_python else conda | hook
    tree = {path: file(text.encode()) for path, text in texts.items()}
    if lock.conda_cli:
        tree[f"{CONDA_PREFIX[1:]}/bin/conda"] = file(cell.rules.text("templates/conda").encode(), executable=True)
    kind = RecordsOverSteps if steps else FilesLayer
    return kind("spec and lock", cell.rules, tree, tree_hash(tree), below=steps)


def image_records(cell: Cell, lock: Lock) -> dict[str, str]:
    """Return the text of spec.json and lock.json, keyed by their paths in the image."""
    return {
        f"{RECORDS}/spec.json": json.dumps(_spec(cell, lock), indent=2) + "\n",
        f"{RECORDS}/lock.json": lock_text(lock.as_in_the_image()),
    }


def _spec(cell: Cell, lock: Lock) -> dict[str, object]:
    record = cell.record(with_settings=cell.rules.records_settings)
    return record | {"pip": sorted({*record["pip"], *(name for name, _ in named_directs(cell, lock))})}


def _start_hook(cell: Cell, lock: Lock) -> dict[str, str]:
    hook, python = cell.rules.start_hook, python_of(cell, lock)
    lacks_its_framework = hook.only_with and cell.frameworks.keys().isdisjoint(hook.only_with)
    if lacks_its_framework or (hook.only_with_condas_python and cell.spec.base_python):
        return {}
    path, caches = f"{python.prefix[1:]}/{python.site_packages}/{hook.module}", json.dumps(hook.caches | lock.caches)
    text = cell.rules.text("templates/start_hook.py").replace("CACHES = {}", f"CACHES = {caches}")
    return {f"{path}.py": text, f"{path}.pth": f"import {hook.module}\n"}


def _conda_records(cell: Cell, lock: Lock) -> dict[str, str]:
    """Return the files that stop a later `conda install` from removing requested packages or changing CUDA builds."""
    held = cell.rules.conda_pinned
    pins = [f"{package.name} {package.version} {package.build}" for package in lock.conda if package.name in held]
    needed = {name for package in lock.conda for name in package.needs}
    asked_for = sorted({"python", *(package.name for package in lock.conda if package.name not in needed)})
    channels = [str(channel) for channel in cell.spec.channels if not is_address(channel)]
    texts = {
        "conda-meta/history": f"==> 2020-01-01 00:00:00 <==\n# cmd: envkiln build\n# update specs: {asked_for}\n",
        "conda-meta/pinned": "\n".join([f"python {cell.python_series}.*", *pins]) + "\n",
        ".condarc": json.dumps({"channels": channels, "channel_priority": "strict", "auto_update_conda": False}) + "\n",
    }
    return {f"{CONDA_PREFIX[1:]}/{path}": text for path, text in texts.items()}
