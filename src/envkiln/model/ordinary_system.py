"""What makes an image an ordinary system for any uid: its data files, names and homes, and a first process."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from envkiln.base.platforms import Platform

INIT = "/usr/local/lib/envkiln/init"
HOME_SCRIPT = "/etc/profile.d/envkiln-home.sh"
NSS_MODULE = "libnss_envkiln.so.2"
SCRIPTS = {INIT: "any-uid/init", HOME_SCRIPT: "any-uid/home.sh"}
"""Each path in an image, with the edition's file that goes there."""


@dataclass(frozen=True)
class ExpectedFile:
    paths: tuple[str, ...]
    """Any one of them will do."""
    packages: tuple[str, ...]
    """The Debian packages that may have it. The first that a base's apt offers is taken."""


@dataclass(frozen=True)
class OrdinarySystem:
    expected: dict[str, ExpectedFile]
    """What a base image gets if it lacks it, under the words that a note calls it by."""
    inits: tuple[str, ...]
    """The programs that are made to be PID 1. A command that starts with one gets no other."""
    shells: tuple[str, ...]
    """A command that is only one of these is a prompt, and is left as it is."""

    def with_init(self, entrypoint: Sequence[str], command: Sequence[str]) -> tuple[list[str], list[str]]:
        """Put `INIT` before the entrypoint, or else before the command. Either may have it from a parent."""
        entrypoint, command = without_init(entrypoint), without_init(command)
        program = posixpath.basename(next(iter(entrypoint or command), ""))
        is_prompt = not entrypoint and len(command) == 1 and program in self.shells
        if not program or program in self.inits or is_prompt:
            return entrypoint, command
        return ([INIT, *entrypoint], command) if entrypoint else ([], [INIT, *command])


def without_init(words: Sequence[str]) -> list[str]:
    return list(words[1:] if words and words[0] == INIT else words)


def nss_module_file(platform: Platform) -> str:
    """Its name in an edition's folder."""
    return f"any-uid/libnss_envkiln.{platform.architecture}.so"
