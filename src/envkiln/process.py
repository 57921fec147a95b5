"""Starts the programs that run on the host. Those that run inside an image go through `sandbox`."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envkiln.errors import EnvkilnError
from envkiln.secrets import redacted

Argument = str | Path


class ProgramError(EnvkilnError):
    """A program ended with a status other than 0."""

    def __init__(self, program: Argument, output: str, hint: str) -> None:
        self.output = redacted(output.strip())
        super().__init__(f"{Path(program).name} failed:\n{self.output}", hint=hint)


def output_of(
    command: Sequence[Argument],
    *,
    hint: str = "the program's own words are above",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> str:
    """Run a program to its end and return what it printed. `env` is added to ours."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "LC_ALL": "C.UTF-8", **(env or {})},
            cwd=cwd,
            umask=0o022,
        )
    except FileNotFoundError:
        raise EnvkilnError(f"{command[0]} is not installed", hint="`envkiln doctor` says what is") from None
    if done.returncode:
        raise ProgramError(command[0], done.stdout + done.stderr, hint)
    return done.stdout
