"""Expands the `run` steps that name an hpccm building block into shell scripts and environment variables."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from envkiln.base.errors import InputError, suggest
from envkiln.base.globs import is_among
from envkiln.base.platforms import Platform
from envkiln.spec.hpccm_adapter import block_names, block_options, block_script
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import Contents
from envkiln.spec.language.source import Step

_PLAIN = re.compile(r"[\w@%+=:,./~-]*", re.ASCII)
# hpccm's scripts read variables that may be unset, so turn off the strict shell options. apt can't switch to its
# sandbox user where root is the only user, so tell it to stay root.
_PREAMBLE = """\
set +u +o pipefail
apt-get() { command apt-get -o APT::Sandbox::User=root "$@"; }
"""


def with_blocks_expanded(part: Contents, platform: Platform, distro: str) -> Contents:
    """Return a block of matrix keys with each `run` step that names an hpccm building block turned into a script.

    hpccm is NVIDIA's HPC Container Maker. The variables that a building block sets are added to `env` and `prepend`,
    where the user's own values take priority.
    """
    steps: list[Step] = []
    env: dict[Text, Text] = {}
    prepend: dict[Text, tuple[Text, ...]] = {}
    for step in part.run:
        if not (name := step.block):
            steps.append(step)
            continue
        script, variables = _expanded(name, step.options, platform, distro)
        steps.append(step.model_copy(update={"script": Text(f"{_PREAMBLE}{script}\n", name.origin), "network": True}))
        for key, value in variables.items():
            variable, folders = Text(key, name.origin), "".join(shlex.split(value)).split(":")
            if own := {f"${key}", f"${{{key}}}"}.intersection(folders):
                added = (Text(folder, name.origin) for folder in folders if folder not in own)
                prepend[variable] = (*added, *prepend.get(variable, ()))
            else:
                env[variable] = Text(" ".join(shlex.split(value)), name.origin)
    prepend |= {key: (*folders, *prepend.get(key, ())) for key, folders in part.prepend.items()}
    return part.model_copy(update={"run": tuple(steps), "env": env | part.env, "prepend": prepend})


def _expanded(name: Text, options: Mapping[Text, Any], platform: Platform, distro: str) -> tuple[str, dict[str, str]]:
    if name not in block_names():
        raise InputError(f"hpccm has no block '{name}'", hint=suggest(name, block_names()), origin=name.origin)
    known = block_options(name)
    for option in options:
        if not is_among(option, known):
            cause = f"the block '{name}' has no option '{option}'"
            raise InputError(cause, hint=suggest(option, known), origin=option.origin)
    values = {str(option): _value(option, value) for option, value in options.items() if value is not None}
    try:
        return block_script(name, values, platform, distro)
    # hpccm does not check the types of options, so a wrong type can raise almost any exception.
    except (RuntimeError, ValueError, TypeError, AttributeError, LookupError) as error:
        hint = f"see the block's options with `python -m pydoc hpccm.building_blocks.{name}`"
        raise InputError(f"hpccm can't write the block '{name}': {error}", hint=hint, origin=name.origin) from None


def _value(option: Text, value: Any) -> Any:
    """Convert an option's value for hpccm. Quote or refuse unsafe text, because hpccm pastes it into shell commands."""
    if isinstance(value, dict):
        return {_word(option, key): _word(option, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_word(option, item) for item in value]
    if option.endswith(("_opts", "packages")):
        return [_word(option, value)]
    return {"true": True, "false": False}.get(value.lower(), _word(option, value))


def _word(option: Text, value: Any) -> str:
    if isinstance(value, Text) and option.endswith("_opts"):
        return shlex.quote(value)
    if not (isinstance(value, Text) and _PLAIN.fullmatch(value)):
        hint = "use letters, digits and @%+=:,./~_- only; commands go in a step of their own"
        origin = getattr(value, "origin", option.origin)
        raise InputError(
            f"the value of '{option}' is not safe, because hpccm passes it to a shell unquoted",
            hint=hint,
            origin=origin,
        )
    return str(value)
