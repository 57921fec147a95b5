"""The host's apt as a resolver: a private state, any architecture, and nothing installed."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from envkiln.base.errors import EnvkilnError
from envkiln.base.process import output_of
from envkiln.store.cache import Cache
from envkiln.store.fetch import mirrors

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_COMPONENTS = "main contrib non-free"


class Apt:
    def __init__(self, home: Path, architecture: str) -> None:
        self.home = home
        self.architecture = architecture

    def set_installed(self, stanzas: str) -> None:
        (self.home / "status").write_text(stanzas)

    def run(self, program: str, *arguments: str, hint: str = "apt's own words are above") -> str:
        return output_of([program, *arguments], env={"APT_CONFIG": str(self.home / "apt.conf")}, hint=hint)

    def stanzas(self, command: str, names: Sequence[str]) -> list[Message]:
        text = self.run("apt-cache", command, "--", *names) if names else ""
        return [HeaderParser().parsestr(stanza) for stanza in text.split("\n\n") if stanza.strip()]


def require_apt() -> None:
    if not shutil.which("apt-get") or not KEYRING.exists():
        hint = "install the packages apt and debian-archive-keyring; building from a lock needs neither"
        raise EnvkilnError("locking Debian packages needs apt and Debian's keys on this host", hint=hint)


@contextmanager
def apt_for(cache: Cache, suite: str, architecture: str, *, kind: str = "deb") -> Iterator[Apt]:
    """apt with fresh, signature-checked indexes of a Debian suite. `kind` is deb or deb-src."""
    require_apt()
    main, security = mirrors.debian_mirror("debian"), mirrors.debian_mirror("debian-security")
    if not main or not security:
        raise mirrors.no_debian_mirror()
    with cache.holding("indexes", f"apt-{kind}-{suite}-{architecture}") as home:
        for folder in ("lists/partial", "cache/archives/partial", "empty"):
            (home / folder).mkdir(parents=True, exist_ok=True)
        suites = [(main, suite), (main, f"{suite}-updates"), (security, f"{suite}-security")]
        lines = (f"{kind} [signed-by={KEYRING}] {url} {name} {_COMPONENTS}\n" for url, name in suites)
        (home / "sources.list").write_text("".join(lines))
        (home / "apt.conf").write_text(_configuration(home, architecture))
        apt = Apt(home, architecture)
        apt.set_installed("")
        apt.run("apt-get", "update", "--error-on=any", hint="check the mirror that `envkiln doctor` shows")
        yield apt


def _configuration(home: Path, architecture: str) -> str:
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "APT::Cmd::Pattern-Only": "true",
        "APT::Sandbox::User": "root",
        "Acquire::Languages": "none",
        "Debug::NoLocking": "true",
        "Dir::State": home,
        "Dir::State::status": home / "status",
        "Dir::Cache": home / "cache",
        "Dir::Etc": home,
        "Dir::Etc::parts": home / "empty",
        "Dir::Etc::main": "/dev/null",
        "Dir::Etc::sourceparts": home / "empty",
        "Dir::Etc::preferencesparts": home / "empty",
        "Dir::Etc::netrc": "/etc/apt/auth.conf",
        "Dir::Etc::netrcparts": "/etc/apt/auth.conf.d",
    }
    # Of the host's settings only those for reaching servers apply: no hooks, no pins.
    network = re.findall(r"^Acquire::https?::.*\n", output_of(["apt-config", "dump"]), re.MULTILINE)
    return "".join([*(f'{name} "{value}";\n' for name, value in settings.items()), *network])
