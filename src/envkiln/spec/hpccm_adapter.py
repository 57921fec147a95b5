"""Renders hpccm's building blocks as bash. hpccm keeps its settings in globals, so every call sets all of them."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import hpccm
from hpccm import building_blocks
from hpccm.building_blocks.base import bb_base, bb_instructions
from hpccm.primitives import copy, environment

from envkiln.base.platforms import Platform


def block_names() -> list[str]:
    found = inspect.getmembers(building_blocks, inspect.isclass)
    return [name for name, block in found if issubclass(block, bb_base)]


def block_options(name: str) -> set[str]:
    """Return the options that an hpccm block documents or reads.

    hpccm would silently ignore any other option. Some entries are globs, such as `with_*`.
    """
    kinds = getattr(building_blocks, name).__mro__
    read = re.findall(r"kwargs\.(?:get|pop)\(\s*'([a-z]\w*)'", "".join(map(inspect.getsource, kinds[:-1])))
    documented = re.findall(r"^\s*([a-z]\w*)(?:\[=ARG\])?: ", kinds[0].__doc__, re.MULTILINE)
    return {re.sub("_[A-Z]+$", "_*", option) for option in [*read, *documented]}


def block_script(name: str, options: Mapping[str, Any], platform: Platform, distro: str) -> tuple[str, dict[str, str]]:
    """Return an hpccm building block as a bash script, and the environment variables that it sets for the image."""
    with hpccm_speaking("BASH", platform):
        hpccm.config.set_linux_distro(distro)
        block = getattr(building_blocks, name)(**options)
        parts = list(_primitives(block))
        if any(isinstance(part, copy) for part in parts):
            raise RuntimeError("it would copy a local file, which a step can't do")
        exports = "\n".join(str(part) for part in parts if isinstance(part, environment))
        # `ofed` asks apt for Ubuntu's release by name, which Debian's apt doesn't know.
        script = re.sub(r"(?<=--no-install-recommends) -t [a-z]+", "", str(block))
        return script, dict(re.findall(r"^export (\w+)=(.*)$", exports, re.MULTILINE))


def _primitives(part: Any) -> Iterator[Any]:
    if isinstance(part, bb_instructions):
        for index in range(len(part)):
            yield from _primitives(part[index])
    else:
        yield part


@contextmanager
def hpccm_speaking(language: str, platform: Platform) -> Iterator[None]:
    """Configure hpccm for an output language and architecture.

    Restore its global settings afterwards, in case the calling program uses hpccm too.
    """
    before = {name: value for name, value in vars(hpccm.config).items() if name.startswith("g_")}
    hpccm.config.g_ctype = hpccm.container_type[language]
    hpccm.config.set_cpu_architecture(platform.machine)
    hpccm.config.set_cpu_target(None)
    hpccm.config.set_working_directory("/var/tmp")
    # With an older Singularity version, hpccm drops every stage but the first.
    hpccm.config.set_singularity_version("3.6")
    try:
        yield
    finally:
        vars(hpccm.config).update(before)
