"""Runs programs on the host. Programs that run inside an image go through `sandbox` instead."""

import fcntl
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from envkiln.base.errors import EnvkilnError
from envkiln.base.log import log
from envkiln.base.secrets import redacted

Argument = str | Path
_CHUNK = 1 << 20


class ProgramError(EnvkilnError):
    """An error for a program that exited with a non-zero status."""

    def __init__(self, program: Argument, output: str, hint: str) -> None:
        self.output = redacted(output.strip())
        super().__init__(f"{Path(program).name} failed:\n{self.output}", hint=hint)


def log_command(command: Sequence[Argument]) -> None:
    # Redact each word before quoting it, because quoting could change a secret so that it is no longer recognised.
    log.debug("run %s", shlex.join(redacted(str(word)) for word in command))


def output_of(
    command: Sequence[Argument],
    *,
    hint: str = "see the program's output above",
    env: Mapping[str, str | None] | None = None,
    cwd: Path | None = None,
    reads: str = "",
    to: Path | None = None,
) -> str:
    """Run a program and return its stdout, or write its stdout to the file `to`. Raise `ProgramError` if it fails.

    `env` is added to this process's environment, and a value of None unsets a variable. `reads` is the program's stdin.
    Pass secrets through one of those two, because other users can see the arguments.
    """
    log_command(command)
    variables = {**os.environ, "LC_ALL": "C.UTF-8", **(env or {})}
    try:
        with to.open("wb") if to else nullcontext(subprocess.PIPE) as stdout:
            done = subprocess.run(
                command,
                input=reads,
                stdout=stdout,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env={name: value for name, value in variables.items() if value is not None},
                cwd=cwd,
                umask=0o022,
            )
    except FileNotFoundError:
        raise EnvkilnError(f"{command[0]} is not installed", hint="install it, or put it on PATH") from None
    if done.returncode:
        raise ProgramError(command[0], (done.stdout or "") + done.stderr, hint)
    return done.stdout or ""


def feed(
    command: Sequence[Argument], chunks: Iterable[bytes], *, hint: str, env: Mapping[str, str] | None = None
) -> None:
    """Run a program and stream `chunks` to its stdin. Raise `ProgramError` if it fails."""
    log_command(command)
    variables = {**os.environ, "LC_ALL": "C.UTF-8", **(env or {})}
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=variables, umask=0o022
            )
        except FileNotFoundError:
            raise EnvkilnError(f"{command[0]} is not installed", hint="install it, or put it on PATH") from None
        assert process.stdin
        try:
            # Ignore a broken pipe: a program that stops reading explains why in its output.
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.writelines(chunks)
        except BaseException:
            process.kill()
            raise
        finally:
            process.wait()
        if process.returncode:
            output.seek(0)
            raise ProgramError(command[0], output.read().decode(errors="replace"), hint)


@dataclass(frozen=True)
class Running:
    """A running program whose output is read as it arrives. Each method raises `ProgramError` if the program fails."""

    program: Argument
    process: subprocess.Popen[bytes]

    def log(self) -> Iterator[str]:
        """Yield the program's stderr line by line. It must print little on stdout, or that pipe fills up and blocks."""
        assert self.process.stderr
        lines = []
        for line in self.process.stderr:
            lines.append(line.decode(errors="replace"))
            yield lines[-1]
        if self.process.wait():
            raise ProgramError(self.program, "".join(lines), "see the program's output above")

    def output(self) -> Iterator[bytes]:
        """Yield the program's stdout in chunks. It must print little on stderr, or that pipe fills up and blocks."""
        stdout = self.process.stdout
        assert stdout
        with suppress(OSError):
            fcntl.fcntl(stdout, fcntl.F_SETPIPE_SZ, _CHUNK)
        yield from iter(lambda: stdout.read(_CHUNK), b"")
        list(self.log())

    def prints_anything(self) -> bool:
        assert self.process.stdout
        if self.process.stdout.read(1):
            return True
        list(self.log())
        return False


@contextmanager
def started(command: Sequence[Argument], *, env: Mapping[str, str | None] | None = None) -> Iterator[Running]:
    """Start a program, and kill it if it is still running when the block ends. `env` works as in `output_of`."""
    log_command(command)
    variables = {name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=variables
    ) as process:
        try:
            yield Running(command[0], process)
        finally:
            process.kill()
