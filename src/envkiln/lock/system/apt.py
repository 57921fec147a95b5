"""Runs apt only as a resolver, with private state. It installs nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from envkiln.base.process import ProgramError, output_of
from envkiln.lock.system.apt_network import authorities, proxy_exceptions, proxy_settings
from envkiln.model.paths import SYSTEM_PATH
from envkiln.sandbox.interface import Mount, Sandbox

_SANDBOX_HOME, _SANDBOX_LISTS = "/envkiln/apt", "/envkiln/lists"


@dataclass(frozen=True)
class Apt:
    home: Path
    """The folder for apt's settings and sources. It is temporary, because those may contain credentials."""
    lists: Path
    """The folder where apt keeps its package indexes."""
    sandbox: Sandbox | None
    """The sandbox that contains apt's programs. If it is None, the host's apt runs."""
    preinstalled: str = ""
    """The contents of the base image's dpkg status file."""

    def path_of(self, name: str) -> str:
        """Return the path at which apt sees a file in `home`."""
        return f"{_SANDBOX_HOME if self.sandbox else self.home}/{name}"

    def configure(self, settings: Mapping[str, str]) -> None:
        for folder in (self.lists / "partial", self.home / "cache/archives/partial"):
            folder.mkdir(parents=True, exist_ok=True)
        (self.home / "authorities.pem").write_bytes(authorities())
        defaults = {
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": "root",
            "APT::Update::Error-Mode": "any",
            "Acquire::Languages": "none",
            "Acquire::https::CaInfo": self.path_of("authorities.pem"),
            "Debug::NoLocking": "true",
            "Dir::Cache": self.path_of("cache"),
            "Dir::State::lists": _SANDBOX_LISTS if self.sandbox else str(self.lists),
            "Dir::State::status": self.path_of("status"),
        }
        # If a setting appears twice, apt uses the later line.
        pairs = [*defaults.items(), *proxy_settings().items(), *settings.items()]
        (self.home / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in pairs))
        self.set_installed("")

    def set_installed(self, stanzas: str) -> None:
        """Tell apt that these packages are installed, as well as the preinstalled ones that they don't replace."""
        replaced = set(re.findall(r"^Package: .*", stanzas, re.MULTILINE))
        own = self.preinstalled.strip().split("\n\n")
        kept = [stanza for stanza in own if stanza and stanza.partition("\n")[0] not in replaced]
        (self.home / "status").write_text("\n\n".join([*kept, stanzas]))

    def run(self, program: str, *arguments: str, hint: str = "see apt's output above") -> str:
        env = {"APT_CONFIG": self.path_of("apt.conf"), **proxy_exceptions()}
        if not self.sandbox:
            return output_of([program, *arguments], env=env, hint=hint)
        mounts = [*self.sandbox.mounts, Mount(self.home, _SANDBOX_HOME), Mount(self.lists, _SANDBOX_LISTS)]
        env["PATH"] = SYSTEM_PATH
        sandbox = replace(self.sandbox, env=env, mounts=mounts, network=True, building=True, workdir="/")
        outcome = sandbox.capture([program, *arguments])
        if outcome.status:
            raise ProgramError(program, outcome.stdout + outcome.stderr, hint)
        return outcome.stdout

    def stanzas(self, command: str, names: Sequence[str]) -> list[Message]:
        text = self.run("apt-cache", command, "--", *names) if names else ""
        return [HeaderParser().parsestr(stanza) for stanza in text.split("\n\n") if stanza.strip()]
