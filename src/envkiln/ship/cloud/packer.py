"""Runs Packer."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envkiln.base.errors import EnvkilnError, shown
from envkiln.base.process import Argument, log_command, output_of
from envkiln.base.progress import Reporter
from envkiln.ship.cloud.packer_output import PackerOutput, parse_event
from envkiln.store.cache import Cache
from envkiln.tools import tool

_ENV = {"CHECKPOINT_DISABLE": "1", "PACKER_NO_COLOR": "1"}


class Packer:
    def __init__(self, cache: Cache, reporter: Reporter) -> None:
        self._cache = cache
        self._reporter = reporter

    @cached_property
    def _program(self) -> Path:
        return tool("packer", self._cache)

    @cached_property
    def version(self) -> tuple[int, ...]:
        if not (found := re.search(r"Packer v(\d+)\.(\d+)", output_of([self._program, "version"], env=_ENV))):
            raise EnvkilnError(f"{self._program} is not Packer", hint="set ENVKILN_PACKER to the path of Packer")
        return int(found[1]), int(found[2])

    def validate(self, folder: Path) -> None:
        if self.version >= (1, 10):
            output_of(
                [self._program, "init", "."], env=_ENV, cwd=folder, hint="check that Packer can download its plugins"
            )
        hint = "check what cloud.yaml has under `packer`; `envkiln cloud render` shows the template"
        output_of([self._program, "validate", "."], env=_ENV, cwd=folder, hint=hint)

    def build(self, folder: Path, label: str, log: Path, env: Mapping[str, str]) -> str:
        """Run `packer build` and return the artifact's id.

        Ctrl-C lets Packer clean up, and a second Ctrl-C kills it.
        """
        log.parent.mkdir(parents=True, exist_ok=True)
        output, interrupts = PackerOutput(label, self._reporter), 0
        # Packer runs in its own session, so that it gets only the signals that we forward.
        command: list[Argument] = [self._program, "build", "-machine-readable", "."]
        log_command(command)
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **_ENV, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        with process, log.open("w", buffering=1) as file:
            while process.returncode is None:
                try:
                    for line in process.stdout or ():
                        file.write(output.take(parse_event(line)))
                    process.wait()
                except KeyboardInterrupt:
                    interrupts += 1
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGINT if interrupts == 1 else signal.SIGKILL)
                    if interrupts == 1:
                        self._reporter.note(f"{label}: Packer is cleaning up; press Ctrl-C again to skip the cleanup")
        if interrupts:
            raise KeyboardInterrupt
        if process.returncode or not output.artifact:
            cause = f"{label}: Packer failed:\n{output.failure}"
            raise EnvkilnError(cause, hint=f"all its output is in {shown(log)}")
        return output.artifact
