"""Works out what a command that stays a step may read and change, and so what can't be lifted around it."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from envkiln.base.errors import InputError
from envkiln.base.versions import major
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Reading, is_within, overlap
from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled
from envkiln.spec.language.document import read_text

_RUNS_A_SCRIPT = re.compile(r"(\S*/)?(ba|da|z)?sh|source|\.|(?!\S*autogen)\S*\.sh")
_MAY_COMPILE = re.compile(r"\b(make|cmake|ninja|nvcc|setup\.py|pip[\d.]* (install|wheel)|\S+\.sh|bazel)\b")
_NAMES_PACKAGES = re.compile(r"(pip[\d.]*|python[\d.]* -m pip|uv pip|conda|mamba|micromamba) .*")
_CHANGES_CODE = re.compile(r"\b(sed|patch|cp|mv|ln|tar|unzip|wget|curl|make|build_ext)\b")
_READ_BY_ANY_PROGRAM = re.compile(r"/(etc|bin|usr(?!/src)|var(?!/www)|(root|home/[^/]+)/\.[^/]+)(/.*)?")


def said_plainly(words: list[str]) -> str:
    return " ".join([posixpath.basename(words[0]) or words[0], *words[1:]]) if words else ""


@dataclass
class StepEffects:
    command: ShellCommand
    draft: Draft
    reading: Reading

    def add_to(self, step: DraftStep) -> None:
        command, draft = self.command, self.draft
        step.words += f"{self._words}\n"
        step.touches += self._paths
        step.is_opaque |= self._is_opaque
        step.network |= self._is_opaque or not self._programs <= {*command_table().offline}
        if self._is_opaque and command.folder and command.folder != "/" and not _NAMES_PACKAGES.match(self._words):
            step.folders.append(command.folder)
        for call in self._calls:
            self._note_what_it_prepares(call)
        for text in (*self._paths, command.document or ""):
            draft.prepare(f"{self._words.partition(' ')[0]} {text}", step.line)
        self._regret_what_it_needs()
        for entry in filter(self._reads, draft.placed):
            entry.is_read = True
            step.reads += [] if entry in step.reads else [entry]

    @cached_property
    def _calls(self) -> list[list[str]]:
        return [call[call[0] == "sudo" :] or call for call in self.command.calls]

    @cached_property
    def _programs(self) -> set[str]:
        return {posixpath.basename(call[0]) for call in self._calls}

    @cached_property
    def _words(self) -> str:
        lines = [*map(said_plainly, self._calls), *self.command.written, self.command.document or ""]
        return spelled("\n".join(lines)).strip()

    @cached_property
    def _named(self) -> list[str]:
        words = (word for call in self._calls for word in self._words_that_may_be_paths(call))
        return [self.command.path(word) for word in (*words, *self.command.written) if word]

    @cached_property
    def _paths(self) -> list[str]:
        return list(filter(is_known, self._named))

    @cached_property
    def _is_opaque(self) -> bool:
        table = command_table()
        is_foreseeable = self._programs <= {*table.offline, *table.fetching} and "-exec" not in self._words
        return not (is_foreseeable and is_known(*self._named))

    def _words_that_may_be_paths(self, call: list[str]) -> list[str]:
        table, text = command_table(), said_plainly(call)
        words = [word.partition("=")[2] if word.startswith("-") else word for word in call[("/" not in call[0]) :]]
        if text.startswith(("echo", "printf")):
            return []
        if posixpath.basename(call[0]) in table.system_tools or _NAMES_PACKAGES.match(text):
            return [word for word in words if re.search(r"^[/.]|^[\w-]+/|\.(deb|txt|whl|ya?ml)$", word)]
        # An address stands for the file or the folder that is named after it.
        words = [posixpath.basename(one).removesuffix(".git") if re.search(r"://|@.*:", one) else one for one in words]
        is_here = re.fullmatch(table.writes_in_its_folder, text) and not re.search(r" (-C|--directory|-d)\b", text)
        return [*words, *(["."] if is_here and self.command.folder != "/" else [])]

    def _reads(self, entry: Placed) -> bool:
        if self._is_opaque or any(overlap(path, entry.path) for path in self._paths):
            return True
        if entry.kind == "folder":
            return entry.path == self.command.folder or bool(_READ_BY_ANY_PROGRAM.fullmatch(entry.path))
        return entry.kind == "link" or (not entry.is_below_steps and bool(_READ_BY_ANY_PROGRAM.fullmatch(entry.path)))

    def _note_what_it_prepares(self, call: list[str]) -> None:
        """A script of the build context is searched like a command. Of any other, anything is expected."""
        is_a_script = _RUNS_A_SCRIPT.fullmatch(call[0]) or not is_known(call[0])
        is_python = re.fullmatch(r"python[\d.]*", posixpath.basename(call[0]))
        script = self._script_in(call) if is_a_script or is_python else None
        is_hidden = (
            is_a_script and "-c" not in call and (not script or re.search(r"\|\s*(ba)?sh|\n[^#\n]*\.sh\b", script))
        )
        text = f"{spelled(said_plainly(call))}\n{script or ''}".strip()
        self.draft.prepare(text, self.command.key[0], ("apt", "python", "build") if is_hidden else ())

    def _script_in(self, call: list[str]) -> str | None:
        for path in (self.command.path(word) for word in call if word.endswith((".sh", ".py"))):
            for entry in (one for one in self.draft.holding(path) if one.host):
                with suppress(InputError):
                    return read_text((entry.host or self.reading.file) / posixpath.relpath(path, entry.path))
        return None

    def _regret_what_it_needs(self) -> None:
        draft, regrets, words = self.draft, self.reading.regrets, self._words
        for entry in draft.placed:
            is_used = any(is_within(path, entry.path) for path in self._paths)
            is_used |= not self._is_opaque and any(overlap(path, entry.path) for path in self._paths)
            is_used |= self._is_opaque and is_within(self.command.folder or "/", entry.path)
            # A checkout has no .git. And what was built in it, or downloaded to be run, is not in the image.
            needs_git = entry.kind == "checkout" and re.search(r"\bgit (?!clone|config)", words)
            is_only_removed = self.command.program == "rm" and entry.kind in ("checkout", "copy")
            if is_used and needs_git:
                regrets |= entry.made_by
            if is_used and entry.is_spent and not is_only_removed:
                regrets |= entry.spent_by
        for folder, key in draft.python.editable.items():
            if _CHANGES_CODE.search(words) and any(is_within(path, folder) for path in self._paths):
                regrets.add(key)
        if any("/.cache/huggingface" in path for path in self._paths):
            regrets.update(draft.models_by)
        if re.search(r"\b(user|add)\w+|chown|chgrp", words):
            regrets.update(draft.lone_groups.values())
        if "cuda" in draft.keys and not draft.is_on_a_base:
            lacks_nvcc = draft.has_nvcc and major(draft.keys["cuda"].value) < 12 and _MAY_COMPILE.search(words)
            if lacks_nvcc or "/usr/local/cuda" in words:
                regrets.add((draft.line,))
