"""The helpers that the modules in idioms/ use to turn one RUN command into locked inputs, such as packages."""

import getopt
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.base.errors import shown
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Placed, Reading, Traced
from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand
from envkiln.lock.importing.dockerfile.drafting.variables import is_known


class NotLiftable(Exception):
    """The signal that a Dockerfile's RUN command can't become a locked input, and must run as a step instead."""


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
    """Parse a command's options, given in getopt's notation.

    Raise NotLiftable for an option that is not listed, since it may change what the command does.
    """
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

    def traced(self, value: Any) -> Traced:
        return Traced(value, self.line)

    def note(self, text: str) -> None:
        self.reading.note(self.line, text)

    def variable(self, name: str) -> str:
        return (self.draft.variables.own | self.command.own_variables).get(name, "")

    def require_plain(self, *kinds: str) -> None:
        """Raise NotLiftable, which keeps a RUN command as a step, if it has a pipe, redirection or here-document.

        Also raise it if an earlier line may have changed how commands of these `kinds` (such as "apt") behave.
        """
        command = self.command
        require(not (command.piped or command.written or command.document))
        require(self.draft.unliftable.keys().isdisjoint(kinds))

    def path(self, word: str) -> str:
        require(is_known(path := self.command.path(word)))
        return path

    def untouched(self, word: str) -> str:
        """Return `word`, an argument of a RUN command, as an absolute path in the image.

        Raise NotLiftable, which keeps the command as a step, if the path is a glob or an earlier step mentions it.
        """
        path = self.path(word)
        require(not self.draft.is_touched(path) and set(path).isdisjoint("*?["))
        return path

    def place(self, path: str, kind: Any, **keys: Any) -> Placed:
        require((owner := self.draft.owner) is not None)
        is_folder = kind in ("folder", "checkout", "wheels")
        keys |= {"owner": owner} if owner else {}
        return self.draft.place(Placed(path, kind, self.line, keys, None, is_folder, made_by={self.command.key}))

    def host_file(self, word: str) -> Path:
        """Return the file or folder of the build context that an earlier COPY put at the path `word`."""
        host = self.draft.host_path(path := self.path(word))
        if host is None or "*" in path:
            raise NotLiftable
        if not host.exists():
            # A step may have created the file after the COPY, in which case this command must be a step too.
            require(not any(step.is_opaque for step in self.draft.steps[self.draft.containing(path)[0].after_steps :]))
            if not self.reading.offline:
                cause = f"this line reads {posixpath.basename(path)}, but {shown(host)} does not exist"
                raise self.reading.error(self.line, cause, "create it, or set the build context with --context")
            self.reading.missing.setdefault(host, self.line)
        return host
