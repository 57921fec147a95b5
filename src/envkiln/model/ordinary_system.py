"""The rules that make an image work for any uid: standard data files, user names, homes and an init process."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from envkiln.base.platforms import Platform

INIT = "/usr/local/lib/envkiln/init"
HOME_SCRIPT = "/etc/profile.d/envkiln-home.sh"
NSS_MODULE = "libnss_envkiln.so.2"
SCRIPTS = {INIT: "any-uid/init", HOME_SCRIPT: "any-uid/home.sh"}
"""The scripts to install: each path in the image, with the edition's file that is copied there."""


@dataclass(frozen=True)
class ExpectedFile:
    paths: tuple[str, ...]
    """The paths at which the file may be. One of them is enough."""
    packages: tuple[str, ...]
    """The Debian packages that can provide the file. The first one that the base image's apt offers is installed."""


@dataclass(frozen=True)
class OrdinarySystem:
    expected: dict[str, ExpectedFile]
    """The standard files that are added to a base image that lacks them, by the description that messages use."""
    inits: tuple[str, ...]
    """The programs that are designed to run as PID 1. A command that starts with one of them gets no extra init."""
    shells: tuple[str, ...]
    """The names of shells. A command that is only a shell's name is an interactive prompt, and gets no init."""

    def with_init(self, entrypoint: Sequence[str], command: Sequence[str]) -> tuple[list[str], list[str]]:
        """Return the entrypoint and command, with `INIT` before the entrypoint, or before the command if there is none.

        An `INIT` that was inherited from a parent image is removed first. None is added to an init or a bare shell.
        """
        entrypoint, command = without_init(entrypoint), without_init(command)
        program = posixpath.basename(next(iter(entrypoint or command), ""))
        is_prompt = not entrypoint and len(command) == 1 and program in self.shells
        if not program or program in self.inits or is_prompt:
            return entrypoint, command
        return ([INIT, *entrypoint], command) if entrypoint else ([], [INIT, *command])


def without_init(words: Sequence[str]) -> list[str]:
    return list(words[1:] if words and words[0] == INIT else words)


def nss_module_file(platform: Platform) -> str:
    """Return the path of the compiled NSS module for an architecture, relative to an edition's folder."""
    return f"any-uid/libnss_envkiln.{platform.architecture}.so"
