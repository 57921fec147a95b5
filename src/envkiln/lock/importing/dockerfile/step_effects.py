"""Works out what a command in a step may read and change, and so which other commands must also stay steps."""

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


def command_text(words: list[str]) -> str:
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
            self._block_later_lifting(call)
        for text in (*self._paths, command.document or ""):
            draft.block_lifting(f"{self._words.partition(' ')[0]} {text}", step.line)
        self._keep_prerequisites_as_steps()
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
        lines = [*map(command_text, self._calls), *self.command.written, self.command.document or ""]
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
        table, text = command_table(), command_text(call)
        words = [word.partition("=")[2] if word.startswith("-") else word for word in call[("/" not in call[0]) :]]
        if text.startswith(("echo", "printf")):
            return []
        if posixpath.basename(call[0]) in table.system_tools or _NAMES_PACKAGES.match(text):
            return [word for word in words if re.search(r"^[/.]|^[\w-]+/|\.(deb|txt|whl|ya?ml)$", word)]
        # A download or a clone creates a file or folder that is named after its URL.
        words = [posixpath.basename(one).removesuffix(".git") if re.search(r"://|@.*:", one) else one for one in words]
        is_here = re.fullmatch(table.writes_in_its_folder, text) and not re.search(r" (-C|--directory|-d)\b", text)
        return [*words, *(["."] if is_here and self.command.folder != "/" else [])]

    def _reads(self, entry: Placed) -> bool:
        if self._is_opaque or any(overlap(path, entry.path) for path in self._paths):
            return True
        if entry.kind == "folder":
            return entry.path == self.command.folder or bool(_READ_BY_ANY_PROGRAM.fullmatch(entry.path))
        return entry.kind == "link" or (not entry.is_below_steps and bool(_READ_BY_ANY_PROGRAM.fullmatch(entry.path)))

    def _block_later_lifting(self, call: list[str]) -> None:
        """Record which kinds of install ("apt", "python", …) a program call in a step may affect.

        Later commands of those kinds must then run as steps too, instead of becoming locked inputs. If the call runs a
        script from the build context, the script's text is checked as well. An unknown shell script is assumed to
        affect apt, Python and builds.
        """
        is_a_script = _RUNS_A_SCRIPT.fullmatch(call[0]) or not is_known(call[0])
        is_python = re.fullmatch(r"python[\d.]*", posixpath.basename(call[0]))
        script = self._script_in(call) if is_a_script or is_python else None
        is_hidden = (
            is_a_script and "-c" not in call and (not script or re.search(r"\|\s*(ba)?sh|\n[^#\n]*\.sh\b", script))
        )
        text = f"{spelled(command_text(call))}\n{script or ''}".strip()
        self.draft.block_lifting(text, self.command.key[0], ("apt", "python", "build") if is_hidden else ())

    def _script_in(self, call: list[str]) -> str | None:
        for path in (self.command.path(word) for word in call if word.endswith((".sh", ".py"))):
            for entry in (one for one in self.draft.containing(path) if one.host):
                with suppress(InputError):
                    return read_text((entry.host or self.reading.file) / posixpath.relpath(path, entry.path))
        return None

    def _keep_prerequisites_as_steps(self) -> None:
        draft, must_be_steps, words = self.draft, self.reading.must_be_steps, self._words
        for entry in draft.placed:
            is_used = any(is_within(path, entry.path) for path in self._paths)
            is_used |= not self._is_opaque and any(overlap(path, entry.path) for path in self._paths)
            is_used |= self._is_opaque and is_within(self.command.folder or "/", entry.path)
            # A locked checkout has no .git folder. A build folder or an installer that a locked input replaced is not
            # in the image at all. If this command needs one, the commands that made it must stay steps.
            needs_git = entry.kind == "checkout" and re.search(r"\bgit (?!clone|config)", words)
            is_only_removed = self.command.program == "rm" and entry.kind in ("checkout", "copy")
            if is_used and needs_git:
                must_be_steps |= entry.made_by
            if is_used and entry.is_consumed and not is_only_removed:
                must_be_steps |= entry.consumed_by
        for folder, key in draft.python.editable.items():
            if _CHANGES_CODE.search(words) and any(is_within(path, folder) for path in self._paths):
                must_be_steps.add(key)
        if any("/.cache/huggingface" in path for path in self._paths):
            must_be_steps.update(draft.models_by)
        if re.search(r"\b(user|add)\w+|chown|chgrp", words):
            must_be_steps.update(draft.lone_groups.values())
        if "cuda" in draft.keys and not draft.is_on_a_base:
            lacks_nvcc = draft.has_nvcc and major(draft.keys["cuda"].value) < 12 and _MAY_COMPILE.search(words)
            if lacks_nvcc or "/usr/local/cuda" in words:
                must_be_steps.add((draft.line,))
