"""Writes a step's script so that it behaves under `bash -euo pipefail` as it did in the Dockerfile's shell."""

import re
import shlex
from collections.abc import Sequence

from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand
from envkiln.lock.importing.dockerfile.drafting.variables import in_double_quotes, is_known, unknown

_ONLY_IN_BASH = re.compile(r"\becho\b[^&;|]*\\|&>|\{[^{}]*(,|\.\.)[^{}]*\}|\$'|\becho -e")
"""Shell syntax that dash and bash interpret differently."""
_QUOTED_OR_SPACE = re.compile(r"""('[^']*'|"(?:\\.|[^"\\])*"|\\.)|\s*&&\s*|\s+""")


def assignment(name: str, value: str) -> str:
    return f"{name}={shlex.quote(value) if is_known(value) else in_double_quotes(value)}"


def joined(commands: Sequence[ShellCommand], folder: str | None) -> str:
    """Return the commands joined with `&&`, adding the `cd` commands and variable assignments that they need."""
    parts, assigned = list[str](), dict[str, str]()
    for command in commands:
        if command.folder and command.folder != folder:
            parts.append(f"cd {shlex.quote(command.folder)}")
        folder = command.folder
        for name, value in command.assigned.items():
            # Skip a value that is unknown until run time, since one of these commands assigns it.
            if assigned.get(name) != value and unknown() not in value:
                parts.append("export " * (name in command.exported) + assignment(name, value))
            assigned[name] = value
        needs_braces = command.may_fail or re.search(r"\|\||&&|&$", command.text)
        ending = (
            " || true;"
            if command.may_fail and not command.text.endswith("&")
            else ""
            if command.text.endswith("&")
            else ";"
        )
        parts.append(f"{{ {command.text}{ending} }}" if needs_braces else command.text)
    return " &&\n".join(parts)


def in_its_shell(script: str, shell: Sequence[str], *, is_one_chain: bool) -> str:
    program, *options = shell
    is_usual = re.fullmatch(r"(\S*/)?(ba)?sh", program) and re.fullmatch(
        r"( -[euxoc]+| pipefail)*", " ".join(["", *options])
    )
    if not is_usual or (not program.endswith("bash") and _ONLY_IN_BASH.search(script)):
        return f"exec {shlex.join([*shell, script])}"
    if not re.search(r'#|<<|\[\[|"[^"]*\$\(|\n', script):
        script = _QUOTED_OR_SPACE.sub(lambda found: found[1] or (" &&\n" if "&&" in found[0] else " "), script)
    flags = "".join(option for option in options if option.startswith("-"))
    unquoted = script if "$(" in script else _QUOTED_OR_SPACE.sub(lambda found: "" if found[1] else found[0], script)
    lenient = {
        "+e": "e" not in flags and not is_one_chain and re.search(r";|(?<!&&)\n", unquoted),
        "+u": "u" not in flags and re.search(r"\$|\bsource |(^|\s)\. ", script),
        "+o pipefail": "pipefail" not in options and re.search(r"(?<!\|)\|(?!\|)", script),
    }
    chosen = [option for option, is_needed in lenient.items() if is_needed]
    return f"set {' '.join(chosen)}\n{script}" if chosen else script
