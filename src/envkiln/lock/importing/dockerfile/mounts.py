"""Converts `RUN --mount`. Steps have no mounts, so the files are copied in and the step removes them when it ends."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Reading
from envkiln.lock.importing.dockerfile.drafting.shell import absolute
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import unknown


@dataclass
class RunMounts:
    line: int
    draft: Draft
    reading: Reading
    copy: Callable[[str, str, str | None], None]
    """A function that copies (source, target, stage), taking the source from the build context if the stage is None."""
    secret_files: dict[str, str] = field(default_factory=dict)
    """The name of the variable that supplies each mounted secret file, keyed by the file's path."""
    _removed: list[str] = field(default_factory=list)
    _emptied: list[str] = field(default_factory=list)
    _secrets: list[str] = field(default_factory=list)
    _mounted: list[Placed] = field(default_factory=list)
    _hidden: list[Placed] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._args = dict(self.draft.variables.args)

    def add(self, mount: dict[str, str]) -> None:
        draft, typed = self.draft, mount.get("target") or mount.get("dst") or mount.get("destination") or ""
        target = absolute(typed, draft.folder)
        is_new = not (draft.below(target) or draft.containing(target) or draft.is_touched(target))
        match mount.get("type", "bind"):
            case "bind":
                before = list(draft.placed)
                self.copy(mount.get("source") or mount.get("src") or ".", target, mount.get("from"))
                self._mounted += (added := [one for one in draft.placed if one not in before])
                self._hidden += (one for one in before if one not in draft.placed)
                is_all_mounted = is_new and draft.folder != target and target not in command_table().system_folders
                tops = (
                    posixpath.join(one.path, leaf.partition("/")[0]).rstrip("/")
                    for one in added
                    for leaf in one.leaves or [""]
                )
                self._removed += [target] if is_all_mounted else sorted(set(tops))
            case "cache" | "tmpfs":
                # Don't empty a cache folder in which an earlier step may have left something, such as a model.
                may_be_used = target.endswith("/.cache") and any(step.is_opaque for step in draft.steps)
                self._emptied += [target] if is_new and not (may_be_used or target.startswith("/var/")) else []
            case "secret":
                self._add_secret(mount, target if typed else "")
            case kind:
                hint = "use an HTTPS URL with a token from an ARG" if kind == "ssh" else "remove the mount"
                raise self.reading.error(self.line, f"a mount of type {kind} has no equivalent in envkiln", hint)

    def _add_secret(self, mount: dict[str, str], target: str) -> None:
        name = mount.get("env") or re.sub(r"\W", "_", mount.get("id") or posixpath.basename(target)).upper()
        self._secrets.append(name)
        self.reading.secrets.setdefault(name, self.line)
        self.reading.note(self.line, f"set the environment variable {name} to this secret when you build")
        self.draft.variables.args[name] = unknown(name)
        if target or "env" not in mount:
            self._removed.append(path := target or f"/run/secrets/{mount.get('id')}")
            self.secret_files[path] = name

    def end(self, step: DraftStep | None) -> None:
        draft = self.draft
        draft.variables.args = self._args
        gone = [*self._mounted, *(one for folder in self._emptied for one in draft.below(folder))]
        draft.placed = [one for one in draft.placed if one not in gone or one.is_read]
        if any(one.is_read for one in self._mounted):
            self.reading.note(
                self.line,
                "the mounted files are copied in and then deleted, "
                "so they remain readable in a lower layer of the image",
            )
            if self._hidden:
                hint = "mount it at a path that no COPY uses"
                raise self.reading.error(
                    self.line, "a mount that hides a copied file has no equivalent in envkiln", hint
                )
        draft.placed += self._hidden
        if step:
            step.secrets += self._secrets
            step.touches += self._removed
            paths = [*map(shlex.quote, self._removed), *(f"{shlex.quote(folder)}/*" for folder in self._emptied)]
            if paths:
                trap = f"trap {shlex.quote(' '.join(['rm -rf', *paths]))} EXIT"
                starts = (
                    f'install -D -m 400 /dev/stdin {shlex.quote(path)} < <(printf %s "${name}")'
                    for path, name in self.secret_files.items()
                )
                step.script = "\n".join([trap, *starts, re.sub(r"(?m)^exec ", "", step.script, count=1)])
