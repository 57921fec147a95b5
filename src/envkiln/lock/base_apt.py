"""A base image's own apt as a resolver, so that its sources, keys and preferences apply."""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from envkiln.base.process import ProgramError
from envkiln.lock.apt import Apt
from envkiln.lock.base_image import BaseImage
from envkiln.sandbox.bubblewrap import Mount

_HOME = "/tmp/apt"
_SETTINGS = f"""
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Debug::NoLocking "true";
Dir::State::lists "{_HOME}/lists";
Dir::State::status "{_HOME}/status";
Dir::Cache "{_HOME}/cache";
"""


class BaseApt(Apt):
    def __init__(self, home: Path, base: BaseImage, status: str) -> None:
        super().__init__(home, base.cell.platform.architecture)
        self.status = status
        mounts = [Mount(home, _HOME)]
        settings = _SETTINGS
        if authorities := ssl.get_default_verify_paths().cafile:
            mounts.append(Mount(Path(authorities), "/tmp/authorities.pem", "ro-bind"))
            settings += 'Acquire::https::CaInfo "/tmp/authorities.pem";\n'
        (home / "apt.conf").write_text(settings)
        proxies = {
            name: value for name, value in os.environ.items() if name in ("http_proxy", "https_proxy", "no_proxy")
        }
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "APT_CONFIG": f"{_HOME}/apt.conf", **proxies}
        self.sandbox = replace(base.sandbox, env=env, mounts=mounts, network=True, building=True, workdir="/")

    def set_installed(self, stanzas: str) -> None:
        """Beside the base's own packages, or in their place."""
        replaced = set(re.findall(r"^Package: .*", stanzas, re.MULTILINE))
        own = [stanza for stanza in self.status.strip().split("\n\n") if stanza.partition("\n")[0] not in replaced]
        super().set_installed("\n\n".join([*own, stanzas]))

    def run(self, program: str, *arguments: str, hint: str = "apt's own words are above") -> str:
        outcome = self.sandbox.capture([program, *arguments])
        if outcome.status:
            raise ProgramError(program, outcome.stdout + outcome.stderr, hint)
        return outcome.stdout


@contextmanager
def apt_of(base: BaseImage) -> Iterator[Apt]:
    if not (status := base.entry("var/lib/dpkg/status")) or not base.entry("usr/bin/apt-get"):
        hint = "take a base that is made from Debian or Ubuntu"
        raise base.cell.error("needs Debian packages, and its base has no apt", hint=hint, at=base.cell.spec.base)
    with base.cache.scratch() as home:
        for folder in ("lists/partial", "cache/archives/partial"):
            (home / folder).mkdir(parents=True)
        apt = BaseApt(home, base, status.read().decode(errors="replace"))
        apt.set_installed("")
        apt.run("apt-get", "update", "-o", "APT::Update::Error-Mode=any", hint="check the base's own apt sources")
        yield apt
