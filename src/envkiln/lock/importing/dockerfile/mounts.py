"""`RUN --mount`. A step has no mounts, so it gets the files and removes them as it ends."""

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
    """Copy a source to a target, from the build context or else from the named stage."""
    secret_files: dict[str, str] = field(default_factory=dict)
    """For each path, the variable that has its text."""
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
        is_new = not (draft.below(target) or draft.holding(target) or draft.is_touched(target))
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
                # What an earlier step has left there, such as a model, must stay.
                may_be_used = target.endswith("/.cache") and any(step.is_opaque for step in draft.steps)
                self._emptied += [target] if is_new and not (may_be_used or target.startswith("/var/")) else []
            case "secret":
                self._add_secret(mount, target if typed else "")
            case kind:
                hint = "use an HTTPS address with a token from an ARG" if kind == "ssh" else "remove it"
                raise self.reading.error(self.line, f"a mount of type {kind} has no equivalent", hint)

    def _add_secret(self, mount: dict[str, str], target: str) -> None:
        name = mount.get("env") or re.sub(r"\W", "_", mount.get("id") or posixpath.basename(target)).upper()
        self._secrets.append(name)
        self.reading.secrets.setdefault(name, self.line)
        self.reading.note(self.line, f"a build takes the secret from this host's variable {name}")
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
            self.reading.note(self.line, "the step removes the mounted files, and they stay in a lower layer")
            if self._hidden:
                hint = "mount it at a path of its own"
                raise self.reading.error(self.line, "a mount that hides a copied file has no equivalent", hint)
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
