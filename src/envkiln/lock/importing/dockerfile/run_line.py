"""Reads one RUN line. Its commands become locked inputs where possible ("lifting"), and the rest become one step."""

import posixpath
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from envkiln.base.formatting import listed
from envkiln.base.plugins import plugins
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Reading
from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, NotLiftable, require
from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand, ShellScript
from envkiln.lock.importing.dockerfile.drafting.step_script import in_its_shell, joined
from envkiln.lock.importing.dockerfile.drafting.tables import command_table, fits_any
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, unknown
from envkiln.lock.importing.dockerfile.idioms.downloads import address_and_output
from envkiln.lock.importing.dockerfile.step_effects import StepEffects, command_text

_WRAPPER = re.compile(
    r"sudo( -[EH])*|(conda|mamba|micromamba) run( --no-capture-output| --live-stream| (-n|--name|-p) \S+)*"
)
_BEYOND_PLAIN_WORDS = re.compile(r" (?![a-zV-]{1,20}( |$)).*", re.DOTALL)
"""The part of a command that notes omit: its paths, URLs and other values."""
_INSTALLER = re.compile(r"apt(-get)?|pip[\d.]*|python[\d.]*|conda|mamba|uv|poetry|ldconfig")


@dataclass
class RunLine:
    line: int
    text: str
    shell: tuple[str, ...]
    draft: Draft
    reading: Reading
    secret_files: dict[str, str]
    step: DraftStep | None = None
    _kept: list[ShellCommand] = field(default_factory=list)
    _reports: list[str] = field(default_factory=list)
    _is_as_typed: bool = True

    @property
    def _may_read_a_secret_file(self) -> bool:
        """Whether a command of this line may read a mounted secret file directly.

        An installer could take settings from such a file, which the lock would not see. `$(cat FILE)` doesn't count,
        since it is treated as a variable.
        """
        return not all(
            path.startswith("/run/secrets/") and 0 < self.text.count(path) == self.text.count(f"$(cat {path})")
            for path in self.secret_files
        )

    def read(self) -> DraftStep | None:
        draft = self.draft
        self.reading.run_lines[self.line] = True
        for command in self._commands():
            if not (self._is_needless(command) or self._lift(command)):
                self._keep(self._with_a_locked_archive(command))
        self._give_checkouts_their_owner()
        if self._reports and not (self.step and self._is_as_typed):
            reports = listed([*dict.fromkeys(self._reports)])
            self.reading.note(
                self.line,
                f"commands that only print information are left out: {reports}; to run one as a test, "
                "add it to `checks`",
            )
        if not (step := self.step):
            return None
        if not self._is_as_typed:
            step.workdir = self._kept[0].folder or draft.folder
        script = self.text if self._is_as_typed else joined(self._kept, step.workdir)
        installs = re.search(r"\bapt(-get|itude)? .*\b(install|build-dep|\S*upgrade|source)\b|\.sh\b", step.words)
        # An earlier RUN line fetched apt's package lists for this one, but envkiln's images don't contain them. So the
        # step fetches them again.
        if draft.has_apt_lists and installs and not re.match(r"[^&;]*apt\S* .*update", script):
            step.script = "sudo apt-get update\n" * ("sudo" in script) if step.user else "apt-get update\n"
        step.script += in_its_shell(script.strip(), self.shell, is_one_chain=not self._is_as_typed)
        # A line that is kept verbatim still has its `apt-get update`, which would only warn without a network. So the
        # step gets one.
        step.network |= bool(re.search(r"\bapt(-get|itude)?( -\S+)* update\b", step.script))
        for entry in (one for one in draft.placed if one.line == self.line and one.kind in ("folder", "link", "text")):
            # A folder, link or text file that only serves this step is easier to read as part of the step's script.
            if entry.is_read and any(one is not entry for one in draft.containing(entry.path)):
                self.reading.must_be_steps |= entry.made_by
        return step

    def _give_checkouts_their_owner(self) -> None:
        """Add a `chown` step for each git checkout that a non-root user made, since `sources` always belong to root.

        The step changes no file's contents, so it doesn't stop later commands from becoming locked inputs.
        """
        for entry in (one for one in self.draft.placed if one.kind == "checkout" and "owner" in one.keys):
            script = f"chown -R {entry.keys.pop('owner')} {shlex.quote(entry.path)}"
            self.draft.steps.insert(len(self.draft.steps) - bool(self.step), DraftStep(self.line, script))
            self.reading.run_lines[self.line] = False

    def _commands(self) -> list[ShellCommand]:
        draft, machine = self.draft, "aarch64" if "arm64" in self.draft.platform else "x86_64"
        outputs = command_table().outputs | dict.fromkeys(("uname -m", "arch", "uname -p"), machine)
        outputs["dpkg --print-architecture"] = draft.platform.split("/")[1]
        outputs |= {f"cat {path}": unknown(name) for path, name in self.secret_files.items()}
        whole = self.reading.kept | ({(self.line,)} if not re.search(r"\b(ba|da)?sh$", self.shell[0]) else set())
        exits = any(re.fullmatch(r"-\w*e\w*", word) for word in self.shell)
        commands = ShellScript(
            self.text,
            self.line,
            draft.folder,
            draft.variables,
            outputs,
            whole,
            exits_on_error=exits,
            is_bash="bash" in self.shell[0],
        ).commands()
        if len(commands) == 1 and (only := commands[0]).program in ("bash", "sh") and len(only.words) == 3:
            program, flags, text = only.words
            is_alone = not (only.piped or only.written or only.inline or only.assigned) and only.folder == draft.folder
            if is_alone and flags in ("-c", "-lc", "-ec") and is_known(text):
                self.text, self.shell = text, (program, flags)
                return self._commands()
        return commands

    def _is_needless(self, command: ShellCommand) -> bool:
        draft, table, text = self.draft, command_table(), command_text(_unwrapped(command).words)
        if fits_any(table.activations, text) and "python" not in draft.unliftable and not draft.uses_base_python:
            self._is_as_typed = False
            return "bashrc" not in text or not draft.is_touched(command.path(command.words[-1]))
        only_filters = all(piped[:1] in (["grep"], ["head"], ["tail"]) for piped in command.piped)
        if command.written or not only_filters or (len(command.calls) > 1 + len(command.piped)):
            return False
        if re.fullmatch(r"(apt|apt-get|aptitude)( -\S+)* update( -\S+)*", text):
            draft.has_apt_lists = True
            return not self.step
        # NVIDIA has rebuilt its images with its new apt key, so commands that replace the key are not needed.
        has_its_sources = not draft.is_on_a_base or ("nvidia/cuda:" in draft.image and text.startswith("apt-key"))
        if fits_any(table.apt_source_fixes, text) and has_its_sources and "apt" not in draft.unliftable:
            self.reading.note(
                self.line,
                "a change to apt's keys or sources is left out, "
                "since envkiln uses current keys and this machine's apt mirror",
            )
            self._is_as_typed = False
            return True
        if fits_any(table.only_report, text):
            self._reports.append(f"`{_BEYOND_PLAIN_WORDS.sub('', text)}`")
            return True
        if fits_any(table.needless_alone, text):
            return not self.step
        return fits_any(table.needless, text) and not (
            draft.uses_base_python and re.match(r"(conda|mamba) (init|config)", text)
        )

    def _lift(self, command: ShellCommand) -> bool:
        command, is_kept = (
            self._without_a_mistyped_bound(_unwrapped(command)),
            command.key in self.reading.kept or self._may_read_a_secret_file,
        )
        if command.is_optional and any(map(_installs, command.calls)):
            self.reading.note(self.line, "`||` allows this install to fail, so it runs as a step and is not locked")
            return False
        # A sourced script may set anything, so the commands after it must stay in the step.
        if not command.words or any(one.program in ("source", ".") for one in self._kept):
            return False
        for module in plugins("envkiln.lock.importing.dockerfile.idioms"):
            for programs, lifter in module.LIFTERS.items() if not is_kept or hasattr(module, "READS_STEPS") else ():
                if re.fullmatch(programs, command.program):
                    with suppress(NotLiftable):
                        if lifter(Lifting(command, self.draft, self.reading)):
                            self._is_as_typed = False
                            return True
        self.reading.must_be_steps.add(command.key)
        return False

    def _without_a_mistyped_bound(self, command: ShellCommand) -> ShellCommand:
        """Return the command without the accidental redirection in an unquoted requirement such as `six>=1.16`.

        The shell reads that `>` as a redirection, so pip never saw the version in Docker either.
        """
        if not (command.written and all(re.match(r"=\d", name) for name in command.written)):
            return command
        text = (
            f"the shell reads >{command.written[0]} as a redirection, so the version is not limited, as in Docker; "
            "quote the requirement if you meant a limit"
        )
        self.reading.note(self.line, text)
        return replace(command, written=[])

    def _with_a_locked_archive(self, command: ShellCommand) -> ShellCommand:
        """Turn `curl … | tar` into a locked download, and return a `tar` command that needs no network.

        Any other command is returned unchanged.
        """
        at = Lifting(command, self.draft, self.reading)
        with suppress(NotLiftable):
            require(len(command.piped) == 1 and command.piped[0][:1] == ["tar"] and is_known(*command.piped[0]))
            require(not (command.written or self._may_read_a_secret_file or "fetch" in self.draft.unliftable))
            url, output = address_and_output(at)
            name = re.sub(r"[^\w.-]", "", posixpath.basename(urlsplit(url).path))
            path = at.untouched(f"/tmp/line-{self.line}-{len(self._kept)}-{name}")
            require(output == "-")
            at.place(path, "download", url=url)
            self._is_as_typed = False
            text = f"{shlex.join(command.piped[0])} <{path} && rm {path}"
            return replace(command, text=text, words=command.piped[0], calls=[command.piped[0], ["rm", path]])
        return command

    def _keep(self, command: ShellCommand) -> None:
        draft = self.draft
        if not (step := self.step):
            self.step = step = DraftStep(self.line, "", draft.folder, draft.user, draft.variables.own)
            draft.steps.append(step)
        is_anywhere = all(word.startswith(("/", "-")) for word in (*command.words[1:], *command.written))
        if command.program in ("ln", "rm", "cp", "mv", "mkdir") and is_anywhere and not command.piped:
            # The command's working directory may no longer exist, if the build in it became a locked input. Its paths
            # are all absolute, so run it in the stage's working directory.
            command = replace(command, folder=draft.folder)
        self._kept.append(command)
        self.reading.run_lines[self.line] = False
        self.reading.must_be_steps.update(command.within)
        StepEffects(command, draft, self.reading).add_to(step)


def _installs(words: list[str]) -> bool:
    return "install" in words and any(_INSTALLER.fullmatch(posixpath.basename(word)) for word in words[:2])


def _unwrapped(command: ShellCommand) -> ShellCommand:
    """Return the command without a wrapper around its installer: `sudo`, `conda run`, or a piped `yes`."""
    if command.words in (["yes"], ["echo", "y"]) and len(command.piped) == 1:
        command = replace(command, words=command.piped[0], piped=[])
    if found := _WRAPPER.match(command_text(command.words)):
        rest = command.words[len(found[0].split()) :]
        if rest and _INSTALLER.fullmatch(posixpath.basename(rest[0])):
            return replace(command, words=rest)
    return command
