"""Escapes values so that Dockerfiles and Apptainer definitions treat them as literal text."""

import re
import shlex
from collections.abc import Callable, Iterable

from envkiln.ship.render.model import INHERITED, Env


def for_docker(text: str) -> str:
    """Escape text for use between the double quotes of ENV, LABEL, ARG and WORKDIR."""
    return re.sub(r'[\\"$]', r"\\\g<0>", text)


def for_definition(text: str) -> str:
    """Escape text for use in a shell's double quotes in an Apptainer definition, which also expands `{{ NAME }}`."""
    return re.sub(r"\{(?=\{)", '{""', re.sub(r'[\\"$`]', r"\\\g<0>", text))


def one_line(words: Iterable[str]) -> str:
    """Quote a command for sh, on one line.

    Docker and Apptainer would parse a second line themselves, so a newline is written as an expansion of IFS.
    """
    return re.sub(r"\{(?=\{)", "{''", shlex.join(words)).replace("\n", "'\"${IFS#??}\"'")


def assignments(env: Env, escape: Callable[[str], str]) -> dict[str, str]:
    """Return each variable's value, escaped and in double quotes. An empty inherited value leaves no stray colon."""

    def value(name: str, text: str) -> str:
        escaped = escape(text).replace(f":{INHERITED}", f"${{{name}:+:${name}}}")
        return '"' + escaped.replace(f"{INHERITED}:", f"${{{name}:+${name}:}}") + '"'

    defaults = {name: f'"${{{name}:-{escape(text)}}}"' for name, text in env.defaults.items()}
    return defaults | {name: value(name, text) for name, text in env.values.items()}
