"""The inputs and helpers that every format of `lock --export` is given."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from envkiln.base.secrets import without_credentials, without_passwords
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.store.fetch import mirrors
from envkiln.store.fetch.fetcher import Fetcher


@dataclass
class LockExport:
    cell: Cell
    lock: Lock
    fetcher: Fetcher
    folder: Path
    """The folder in which the exported file will be."""
    warnings: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.cell.name} for {self.cell.platform}, from `envkiln lock --export`."

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def warn_of(self, names: list[str], message: str) -> None:
        if names:
            self.warn(f"{message}: {', '.join(names)}")

    def public(self, address: str) -> str:
        """Return the address without credentials, and with `${NAME}` in place of variables' values, which may be
        tokens.
        """
        # For ssh the user name is part of the address, so remove only the password.
        plain = without_passwords(address) if address.startswith("ssh://") else without_credentials(address)
        if plain != address:
            self.warn("the addresses are written without their credentials; give the installer its own, as in ~/.netrc")
        for name, value in self._variables.items():
            if value in plain:
                plain = plain.replace(value, f"${{{name}}}")
                self.warn(f"addresses contain ${{{name}}} in place of its value; pipe the file through `envsubst`")
        return plain

    @cached_property
    def _variables(self) -> dict[str, str]:
        """Return the environment variables that the cell's channel and index URLs use, with their values.

        The longest value comes first. Variables in a URL's user name or password are left out.
        """
        spec = self.cell.spec
        typed = [
            *map(mirrors.channel_address, {self.fetcher.channel_of(package) for package in self.lock.conda}),
            *mirrors.index_addresses(spec.indexes),
            *spec.pip.find_links,
            *(direct.place for direct in spec.pip.direct),
        ]
        names = {name for address in typed for name in re.findall(r"\$\{?(\w+)", without_credentials(address))}
        values = {name: without_credentials(os.environ.get(name, "").strip()) for name in sorted(names)}
        return dict(sorted(((name, value) for name, value in values.items() if value), key=lambda one: -len(one[1])))


def relative_path(address: str, to: Path) -> str | None:
    """Return a `file:` address as a path relative to `to`, so that it works in any checkout, or None for other URLs."""
    if not address.startswith("file:"):
        return None
    path = os.path.relpath(url2pathname(urlsplit(address).path), to)
    return path if path.split("/")[0] in (".", "..") else f"./{path}"
