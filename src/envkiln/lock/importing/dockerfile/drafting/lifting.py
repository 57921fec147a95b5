"""What the files under idioms/ are given: one command, and the draft to add it to."""

import getopt
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.base.errors import shown
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Placed, Reading, Said
from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand
from envkiln.lock.importing.dockerfile.drafting.variables import is_known


class NotLiftable(Exception):
    """The command stays a step."""


@dataclass
class CommandOptions:
    given: list[tuple[str, str]]
    operands: list[str]

    def __contains__(self, names: str) -> bool:
        return bool(self.all(names))

    def all(self, names: str) -> list[str]:
        return [value for name, value in self.given if name in names.split()]

    def last(self, names: str) -> str:
        return ["", *self.all(names)][-1]


def read_options(words: Sequence[str], short: str, long: str = "") -> CommandOptions:
    """The options are written as for getopt. One that is not listed may change what the command does."""
    try:
        return CommandOptions(*getopt.gnu_getopt(list(words), short, long.split()))
    except getopt.GetoptError:
        raise NotLiftable from None


def require(condition: object) -> None:
    if not condition:
        raise NotLiftable


@dataclass
class Lifting:
    command: ShellCommand
    draft: Draft
    reading: Reading

    @property
    def line(self) -> int:
        return self.command.key[0]

    @property
    def arguments(self) -> list[str]:
        return self.command.words[1:]

    def said(self, value: Any) -> Said:
        return Said(value, self.line)

    def note(self, text: str) -> None:
        self.reading.note(self.line, text)

    def variable(self, name: str) -> str:
        return (self.draft.variables.own | self.command.own_variables).get(name, "")

    def require_plain(self, *kinds: str) -> None:
        """Refuse a pipeline, a redirection, and a command that an earlier step may have prepared."""
        command = self.command
        require(not (command.piped or command.written or command.document))
        require(self.draft.prepared.keys().isdisjoint(kinds))

    def path(self, word: str) -> str:
        require(is_known(path := self.command.path(word)))
        return path

    def untouched(self, word: str) -> str:
        """Return the path if no step and no glob has a say in it."""
        path = self.path(word)
        require(not self.draft.is_touched(path) and set(path).isdisjoint("*?["))
        return path

    def place(self, path: str, kind: Any, **keys: Any) -> Placed:
        require((owner := self.draft.owner) is not None)
        is_folder = kind in ("folder", "checkout", "wheels")
        keys |= {"owner": owner} if owner else {}
        return self.draft.place(Placed(path, kind, self.line, keys, None, is_folder, made_by={self.command.key}))

    def host_file(self, word: str) -> Path:
        """Return the file or folder of the build context that an earlier COPY put at this path."""
        host = self.draft.host_path(path := self.path(word))
        if host is None or "*" in path:
            raise NotLiftable
        if not host.exists():
            # A step may have made it since the copy.
            require(not any(step.is_opaque for step in self.draft.steps[self.draft.holding(path)[0].after_steps :]))
            if not self.reading.offline:
                cause = f"{posixpath.basename(path)} is read here, and {shown(host)} does not exist"
                raise self.reading.error(self.line, cause, "put it there, or name the build context with --context")
            self.reading.missing.setdefault(host, self.line)
        return host
