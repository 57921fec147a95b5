"""Converts COPY and ADD instructions to `files` entries, downloads and checkouts."""

import os
import posixpath
import re
import shlex
import stat
import tarfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envkiln.base.errors import shown
from envkiln.base.formatting import listed
from envkiln.lock.importing.dockerfile.context import BuildContext
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Reading
from envkiln.lock.importing.dockerfile.drafting.naming import pattern_for
from envkiln.lock.importing.dockerfile.drafting.variables import spelled

_NAMED_LIKE_A_FILE = re.compile(
    r".+\.(?!d$)\w+|Makefile|LICENSE|README|VERSION|Dockerfile|Pipfile|\.\w*(rc|version|env)"
)
_MOST_COPIED_SINGLY = 2
_ARCHIVE = re.compile(r".*\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)")


@dataclass
class Copier:
    """The converter for one COPY or ADD instruction."""

    line: int
    draft: Draft
    reading: Reading
    context: BuildContext
    destination: str
    into_a_folder: bool
    flags: dict[str, str] = field(default_factory=dict)
    excluded: list[str] = field(default_factory=list)

    def from_context(self, source: str, *, unpacks: bool = False) -> None:
        context = self.context
        if not re.search(r"[*?\[]", source):
            self.from_host(context.path(source), unpacks=unpacks)
            return
        if not (hosts := context.matches(source)):
            self.reading.note(
                self.line,
                f"{source} matches no file in {shown(context.folder)}, so nothing is copied; if it should match, "
                "add the files and redo the import",
            )
            self.reading.missing |= {context.path(source): self.line} if self.reading.offline else {}
        for host in hosts:
            if context.is_a_credential(host):
                self._note_withheld([host.name])
            else:
                replace(self, into_a_folder=self.into_a_folder or len(hosts) > 1).from_host(host, unpacks=unpacks)

    def from_host(self, host: Path, *, unpacks: bool = False, hint: str = "") -> None:
        if self.context.is_ignored(host) and host.exists():
            cause = f"this line copies {shown(host)}, but .dockerignore excludes it"
            raise self.reading.error(self.line, cause, "remove it from .dockerignore, or remove this line")
        if host.exists() and not host.resolve().is_relative_to(self.context.folder.resolve()):
            cause = f"{shown(host)} is a symlink to a path outside the build context"
            raise self.reading.error(
                self.line,
                cause,
                "replace the link with a copy of its target, or choose a larger context with --context",
            )
        if not host.exists():
            if not self.reading.offline:
                hint = (
                    hint
                    or "create it, or set the build context with --context; "
                    "--offline imports anyway and lists the missing paths"
                )
                raise self.reading.error(self.line, f"this line copies {shown(host)}, which does not exist", hint)
            self.reading.missing.setdefault(host, self.line)
        is_folder = host.is_dir() if host.exists() else not _NAMED_LIKE_A_FILE.fullmatch(host.name)
        if unpacks and not is_folder and (tarfile.is_tarfile(host) if host.exists() else _ARCHIVE.fullmatch(host.name)):
            staged = self._staged(Placed("", "copy", self.line, host=host))
            folder = shlex.quote(self.destination)
            script = f"mkdir -p {folder} && tar -xf {staged.path} --numeric-owner -C {folder} && rm {staged.path}"
            self.step(script, [self.destination], [staged])
            return
        if "parents" in self.flags:
            path = posixpath.normpath(posixpath.join(self.destination, os.path.relpath(host, self.context.folder)))
        else:
            path = self.destination if is_folder else self.path_for(host.name)
        self.put(
            Placed(path, "copy", self.line, {}, host, is_folder, may_be_a_file=self.into_a_folder and not host.exists())
        )

    def from_address(self, url: str) -> None:
        address, _, fragment = url.partition("#")
        if address.endswith(".git") or address.startswith(("git@", "git://")):
            ref, _, folder = fragment.partition(":")
            if folder or self.flags.keys() & {"keep-git-dir", "chown"} or self.draft.is_touched(self.destination):
                hint = "clone it in a RUN line instead"
                raise self.reading.error(
                    self.line,
                    "ADD of a git repository has no equivalent in envkiln with a subfolder, "
                    "--keep-git-dir or --chown, or into a path that a RUN line has changed",
                    hint,
                )
            keys = {"git": spelled(address), "ref": ref or "HEAD"}
            self.draft.place(Placed(self.destination, "checkout", self.line, keys, is_folder=True))
            return
        keys = {"url": spelled(url), "mode": "600"}
        if checksum := self.flags.get("checksum"):
            keys["sha256"] = checksum.removeprefix("sha256:")
        self.put(Placed(self.path_for(unquote(posixpath.basename(urlsplit(url).path))), "download", self.line, keys))

    def path_for(self, name: str) -> str:
        is_a_folder = self.into_a_folder or self.draft.is_a_folder(self.destination)
        return posixpath.join(self.destination, name) if is_a_folder else self.destination

    def put(self, new: Placed) -> None:
        """Add a file or folder from a COPY or ADD to the environment being imported, applying --chown and --chmod."""
        mode, typed = self.flags.get("chmod", ""), self.flags.get("chown", "")
        owner = self.draft.owner_of(typed) if typed else ""
        is_simple_mode = not new.is_folder and re.fullmatch(r"[0-7]{3,4}", mode)
        new.keys |= {"owner": owner} if owner and owner != "0:0" else {}
        new.keys |= {"mode": mode} if is_simple_mode else {}
        missing = posixpath.dirname(new.path)
        while "owner" in new.keys and not (self.draft.is_a_folder(missing) or self.draft.is_touched(missing)):
            self.draft.place(Placed(missing, "folder", self.line, {"owner": owner}, is_folder=True))
            missing = posixpath.dirname(missing)
        self._put(new)
        changes = [f"chown -R {shlex.quote(typed)}"] if owner is None else []
        changes += [f"chmod -R {shlex.quote(mode)}"] if mode and not is_simple_mode else []
        if changes:
            self.step(" &&\n".join(f"{change} {shlex.quote(new.path)}" for change in changes), [new.path], [])
        for path in new.contents:
            self.draft.block_lifting(path + "/" * (new.is_folder and not new.leaves), self.line)

    def _put(self, new: Placed) -> None:
        draft, host = self.draft, new.host
        if host and host.is_dir():
            choice = self.context.choose_from(host, self.excluded)
            self._note_withheld(choice.withheld)
            new.leaves, new.matrix_folder = dict(choice.leaves), self.context.matrix_folder_in(host)
            for key in (key for key in ("include", "exclude") if getattr(choice, key)):
                new.keys[key] = [*dict.fromkeys([*getattr(choice, key), *new.keys.get(key, ())])]
        elif host and host.is_file() and not (bits := stat.S_IMODE(host.stat().st_mode)) & stat.S_IROTH:
            new.keys.setdefault("mode", f"{bits:o}")
        same = [one for one in draft.placed if one.path == new.path and one.kind != "folder"]
        seen = {path: what for one in draft.placed if one.is_read for path, what in one.contents.items()}
        again = [(path, what) for path, what in new.contents.items() if path in seen]
        changed = [
            path
            for path, what in again
            if draft.may_be_replaced(path) or (seen[path] != what and not self._is_a_guess(new))
        ]
        is_in_the_way = new.is_below_steps and (same or draft.is_touched(new.path))
        if is_in_the_way or len(changed) > _MOST_COPIED_SINGLY or (changed and not new.leaves):
            self._copy_by_a_step(new)
            return
        for path in changed:
            inner = posixpath.relpath(path, new.path)
            new.keys.setdefault("exclude", []).append(pattern_for(inner))
            kept = {key: value for key, value in new.keys.items() if key == "owner"}
            self._copy_by_a_step(Placed(path, "copy", new.line, kept, new.leaves.pop(inner)))
        replaced = [one for one in same if not one.is_read and (one.host == host or not new.is_folder)]
        draft.placed = [one for one in draft.placed if one not in replaced]
        draft.place(new)

    def _is_a_guess(self, new: Placed) -> bool:
        return bool(new.is_folder and new.host and not new.host.exists())

    def _copy_by_a_step(self, new: Placed) -> None:
        """Copy `new` to a temporary path, and add a step that moves it into place.

        This is needed when an earlier step must still see a different file at the final path.
        """
        self.reading.must_be_steps |= new.consumed_by if new.is_consumed else set()
        staged, path = self._staged(new), shlex.quote(new.path)
        folder = shlex.quote(new.path if new.is_folder else posixpath.dirname(new.path))
        self.step(
            f"mkdir -p {folder} && cp -aT --remove-destination {staged.path} {path} && rm -r {staged.path}",
            [new.path],
            [staged],
        )

    def _staged(self, new: Placed) -> Placed:
        return self.draft.place(replace(new, path=f"/tmp/line-{self.line}-{len(self.draft.steps) + 1}"))

    def step(self, script: str, touches: list[str], reads: list[Placed]) -> None:
        earlier = [one for one in self.draft.placed if any(one in self.draft.below(path) for path in touches)]
        reads = [*dict.fromkeys([*earlier, *(one for one in reads if one in self.draft.placed)])]
        for one in reads:
            one.is_read = True
        self.draft.steps.append(
            DraftStep(self.line, script, reads=reads, touches=touches, words=script.replace("rm ", ""))
        )

    def _note_withheld(self, paths: list[str]) -> None:
        if paths:
            how = (
                "envkiln copies credentials, virtual environments and caches only if you list them under `include`, "
                "and never copies .git"
            )
            self.reading.note(self.line, f"left out {listed(paths)}, which Docker would copy; {how}")
