"""apt as a resolver: it has a private state, and installs nothing."""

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
    """A temporary folder, since settings and sources may hold credentials."""
    lists: Path
    """Where the indexes are kept."""
    sandbox: Sandbox | None
    """The root that has the programs. Without one, the host's run."""
    preinstalled: str = ""
    """dpkg's status in a base image."""

    def path_of(self, name: str) -> str:
        """A file of `home`, as apt sees it."""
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
        # Of two lines for one setting, apt takes the later.
        pairs = [*defaults.items(), *proxy_settings().items(), *settings.items()]
        (self.home / "apt.conf").write_text("".join(f'{name} "{value}";\n' for name, value in pairs))
        self.set_installed("")

    def set_installed(self, stanzas: str) -> None:
        """Beside the preinstalled packages, or in their place."""
        replaced = set(re.findall(r"^Package: .*", stanzas, re.MULTILINE))
        own = self.preinstalled.strip().split("\n\n")
        kept = [stanza for stanza in own if stanza and stanza.partition("\n")[0] not in replaced]
        (self.home / "status").write_text("\n\n".join([*kept, stanzas]))

    def run(self, program: str, *arguments: str, hint: str = "apt's own words are above") -> str:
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
