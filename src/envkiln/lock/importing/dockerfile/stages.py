"""Reads the instructions of the stage to import, and of the stages that it needs."""

import copy
import csv
import posixpath
import re
import shlex
import signal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from e2b_dockerfile_utils import (
    DockerfileHeredoc,
    DockerfileInstruction,
    ShellLex,
    chomp_heredoc_content,
    parse_heredoc,
)

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.base.platforms import AMD64, PLATFORMS
from envkiln.base.secrets import hide
from envkiln.lock.importing.dockerfile.bases import Inspector, start_from
from envkiln.lock.importing.dockerfile.context import BuildContext
from envkiln.lock.importing.dockerfile.copying import Copier
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Placed, Reading, Traced
from envkiln.lock.importing.dockerfile.drafting.shell import absolute
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled, unknown, unknown_names
from envkiln.lock.importing.dockerfile.mounts import RunMounts
from envkiln.lock.importing.dockerfile.other_stages import copy_from_image, copy_from_stage
from envkiln.lock.importing.dockerfile.run_line import RunLine
from envkiln.lock.importing.dockerfile.syntax import BuildStage, ParsedDockerfile

SecretTest = Callable[[str, str], bool]
"""A function that returns whether a variable with the given name and value contains a credential."""
_FLAGS = {
    "FROM": "platform",
    "RUN": "mount network",
    "COPY": "from chown chmod link parents exclude",
    "ADD": "chown chmod link checksum keep-git-dir exclude",
    "HEALTHCHECK": "interval timeout start-period start-interval retries",
}
_STAND_IN_VALUE = "Zq3vXw8LrT5mKp2nYd7c"
"""A placeholder for an ARG that has no value, so that only the ARG's name decides whether it is a secret."""


@dataclass
class StageReader:
    file: ParsedDockerfile
    reading: Reading
    context: BuildContext
    build_args: Mapping[str, str]
    inspect: Inspector
    is_secret: SecretTest
    drafts: dict[int, Draft | None] = field(default_factory=dict)
    """The draft of each stage, keyed by the line of its FROM. A draft is None while its stage is being read."""

    def read(self, target: str | None) -> Draft:
        self._globals = dict[str, str]()
        for start in ("TARGET", "BUILD"):
            self._globals |= {f"{start}PLATFORM": AMD64.name, f"{start}OS": "linux", f"{start}ARCH": "amd64"}
        for name, line in self.file.credentials.items():
            self.reading.secrets[name] = line
            self.reading.note(
                line,
                "the credentials in this URL were removed; "
                f"put them in the environment variable {name} when you lock or build",
            )
        for instruction in self.file.arguments:
            self._globals |= self.arguments(instruction, self._globals)
        stages = {stage.name: stage for stage in self.file.stages}
        if target and target.lower() not in stages:
            raise InputError(
                f"there is no stage '{target}'", hint=suggest(target, stages), origin=Origin(self.file.path)
            )
        return self._draft_of(stages[target.lower()] if target else self.file.stages[-1], 0)

    def _draft_of(self, stage: BuildStage, asked_at: int) -> Draft:
        line = stage.start.start_line
        if line not in self.drafts:
            self.drafts[line] = None
            draft = self._start(stage)
            for instruction in stage.instructions:
                _InstructionReader(self, draft, instruction).read()
            self.drafts[line] = draft
        if not (done := self.drafts[line]):
            raise self.reading.error(
                asked_at, f"the stage {stage.name} depends on itself", "refer to an earlier stage instead"
            )
        return done

    def _start(self, stage: BuildStage) -> Draft:
        line, flags = stage.start.start_line, self.flags(stage.start, self._globals)
        typed = stage.start.args[0]
        image = self.expanded(typed, self._globals, line)
        unset = [name for name in re.findall(r"\$\{?(\w+)\b(?![:+-])", typed) if not self._globals.get(name)]
        if not re.fullmatch(r"\w[\w./:-]*?(?<![:/-])(@sha256:\w+)?", image) or re.search(r":[.-]|//|--?:", image):
            hint = f"give {unset[0]} a value: --build-arg {unset[0]}=…" if unset else "write it like python:3.12-slim"
            raise self.reading.error(line, f"'{spelled(image)}' is not a valid image name", hint)
        earlier = [one for one in self.file.stages if one.name == image.lower() and one.start.start_line < line]
        if earlier:
            draft = copy.deepcopy(self._draft_of(earlier[-1], line))
            draft.inherited_command = "command" in draft.keys
        else:
            platform = "/".join(dict(flags).get("platform", AMD64.name).replace("x86_64", "amd64").split("/")[:2])
            if (platform := platform if "/" in platform else f"linux/{platform}") not in PLATFORMS:
                raise self.reading.error(
                    line, f"envkiln can't build for the architecture {platform}", suggest(platform, PLATFORMS)
                )
            draft = start_from(image, platform, line, self.reading, self.inspect)
            draft.inherited_command = True
            draft.variables.of_the_base |= {name: unknown(name) for name in self.file.credentials}
        draft.own_line = line
        return draft

    def stage_named(self, name: str, line: int) -> Draft | None:
        stages = [one for place, one in enumerate(self.file.stages) if name.lower() in (one.name, str(place))]
        return self._draft_of(stages[0], line) if stages else None

    def expanded(self, word: str, variables: Mapping[str, str], line: int, *, as_a_document: bool = False) -> str:
        lexer = ShellLex(self.file.escape, skip_process_quotes=as_a_document, env=variables, skip_unset_env=False)
        try:
            return lexer.process_word(word)
        except ValueError as error:
            raise self.reading.error(
                line, str(error).rpartition("': ")[2], "fix the line, or set its variable with --build-arg"
            ) from None

    def flags(self, instruction: DockerfileInstruction, variables: Mapping[str, str]) -> list[tuple[str, str]]:
        found = [flag.removeprefix("--").partition("=")[::2] for flag in instruction.flags]
        for name in (name for name, _ in found if name not in _FLAGS.get(instruction.name, "").split()):
            cause = f"{instruction.name} --{name} has no equivalent in envkiln"
            raise self.reading.error(instruction.start_line, cause, "remove the option, and import again")
        return [(name, self.expanded(value, variables, instruction.start_line)) for name, value in found]

    def arguments(self, instruction: DockerfileInstruction, variables: Mapping[str, str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, has_default, typed in (word.partition("=") for word in instruction.args):
            default = (
                self.expanded(typed, variables, instruction.start_line) if has_default else self._globals.get(name)
            )
            value = self.build_args.get(name, default)
            if value is not None or self.is_secret(name, _STAND_IN_VALUE):
                found[name] = self.without_secret(
                    name, _STAND_IN_VALUE if value is None else value, instruction.start_line
                )
        return found

    def without_secret(self, name: str, value: str, line: int) -> str:
        if not (is_known(value) and value and self.is_secret(name, value)):
            return value
        hide(value)
        self.reading.secrets.setdefault(name, line)
        self.reading.note(
            line,
            f"{name} is a secret, so its value is not in the matrix; set it as an environment variable when you build",
        )
        return unknown(name)


class _InstructionReader:
    def __init__(self, stages: StageReader, draft: Draft, instruction: DockerfileInstruction) -> None:
        self.stages, self.draft, self.instruction, self.reading = stages, draft, instruction, stages.reading
        self.line, self.args = instruction.start_line, instruction.args

    def read(self) -> None:
        self.flags = self.stages.flags(self.instruction, self.draft.variables)
        getattr(self, f"_{self.instruction.name.lower()}")()

    def _expanded(self, word: str) -> str:
        return self.stages.expanded(word, self.draft.variables, self.line)

    def _known(self, word: str) -> str:
        for name in unknown_names(value := self._expanded(word)):
            is_secret = name in self.reading.secrets
            hint = "set it in the Dockerfile with ENV" + ", or leave out --offline" * self.reading.offline
            cause = "is a secret" if is_secret else "only the base image defines"
            raise self.reading.error(
                self.line,
                f"this line needs the value of {name}, which {cause}",
                "rewrite the line without it" if is_secret else hint,
            )
        return value

    def _set(self, key: str, value: object) -> None:
        self.draft.keys[key] = Traced(value, self.line)

    def _pairs(self) -> list[tuple[str, str]]:
        return [
            (self._expanded(name), self._expanded(value))
            for name, value in zip(self.args[::3], self.args[1::3], strict=True)
        ]

    def _arg(self) -> None:
        variables = self.draft.variables
        found = self.stages.arguments(self.instruction, variables)
        variables.declared |= {word.partition("=")[0] for word in self.args}
        variables.args |= found

    def _env(self) -> None:
        for name, value in self._pairs():
            self.draft.variables.env[name] = self.stages.without_secret(name, value, self.line)
            self.draft.env_lines[name] = self.line

    def _label(self) -> None:
        self.draft.labels |= {name: Traced(value, self.line) for name, value in self._pairs()}

    def _maintainer(self) -> None:
        self.draft.labels["org.opencontainers.image.authors"] = Traced(self.args[0], self.line)

    def _onbuild(self) -> None:
        hint = "move its instruction into the Dockerfiles that start from this image, and import those"
        raise self.reading.error(self.line, "ONBUILD has no equivalent in envkiln", hint)

    def _shell(self) -> None:
        if not (self.instruction.json and self.args):
            raise self.reading.error(self.line, "SHELL must be a JSON list", 'write it like SHELL ["/bin/bash", "-c"]')
        self.draft.shell = tuple(self.args)

    def _workdir(self) -> None:
        draft = self.draft
        path = absolute(self._known(self.args[0]), draft.folder)
        new = [path]
        while not draft.is_a_folder(new[-1]) and not draft.at(new[-1]):
            new.append(posixpath.dirname(new[-1]))
        for folder in reversed(new[:-1]):
            keys = {"owner": draft.owner} if draft.owner and not draft.is_touched(folder) else {}
            if not any(one.kind == "checkout" for one in draft.containing(folder)):
                draft.place(Placed(folder, "folder", self.line, keys, is_folder=True))
        draft.folder = path
        self._set("workdir", path)

    def _user(self) -> None:
        draft, user = self.draft, self._known(self.args[0])
        self._set("user", user)
        draft.user = "" if re.fullmatch(r"(root|0)(:(root|0))?", user) else user
        account = draft.account_of(user.partition(":")[0])
        draft.variables.of_the_base["HOME"] = account[2] if account else unknown("HOME")

    def _expose(self) -> None:
        for typed in " ".join(map(self._known, self.args)).lower().split():
            found = re.fullmatch(r"(?:[\d.]+:)*(\d+)(?:-(\d+))?(/tcp|/udp)?", typed)
            if not found or int(found[2] or found[1]) - int(found[1]) > 1000:
                raise self.reading.error(
                    self.line,
                    f"'{typed}' is not a valid port, or is a range of over 1000 ports",
                    "write it like 8888 or 53/udp",
                )
            numbers = range(int(found[1]), int(found[2] or found[1]) + 1)
            self.draft.lists["ports"] += (Traced(f"{number}{found[3] or ''}", self.line) for number in numbers)

    def _volume(self) -> None:
        paths = (absolute(self._known(word).strip("[],"), "/") for word in self.args)
        self.draft.lists["volumes"] += (Traced(path, self.line) for path in paths if path != "/")

    def _stopsignal(self) -> None:
        typed = self._known(self.args[0]).upper()
        names = {str(one.value): one.name for one in signal.Signals}
        self._set("stop_signal", names.get(typed) or f"SIG{typed.removeprefix('SIG')}")

    def _words(self, args: list[str]) -> list[str]:
        return [*args] if self.instruction.json else [*self.draft.shell, *args]

    def _cmd(self) -> None:
        self._set("command", self._words(self.args))
        self.draft.inherited_command = False

    def _entrypoint(self) -> None:
        self._set("entrypoint", self._words(self.args))
        if self.draft.inherited_command:
            self.draft.keys.pop("command", None)

    def _healthcheck(self) -> None:
        kind, *args = self.args
        if kind.upper() != ("CMD" if args else "NONE"):
            raise self.reading.error(self.line, "HEALTHCHECK has no command", "write CMD and a command, or NONE")
        settings = {name.replace("-", "_"): value for name, value in self.flags if not re.fullmatch(r"0s?", value)}
        self._set("healthcheck", {"command": self._words(args) if args else [], **settings})

    def _copier(self, destination: str, *, into_a_folder: bool = False) -> Copier:
        into_a_folder = into_a_folder or destination.endswith(("/", "/.")) or destination == "."
        excluded = [value for name, value in self.flags if name == "exclude"]
        flags = {name: self._known(value) if not is_known(value) else value for name, value in self.flags}
        path = absolute(destination, self.draft.folder)
        return Copier(self.line, self.draft, self.reading, self.stages.context, path, into_a_folder, flags, excluded)

    def _add(self) -> None:
        self._copy()

    def _copy(self) -> None:
        if len(self.args) < 2:
            raise self.reading.error(
                self.line, f"{self.instruction.name} has no destination", "add the destination after the source"
            )
        *sources, destination = self.args
        copier, documents = (
            self._copier(self._known(destination), into_a_folder=len(sources) > 1),
            iter(self.instruction.heredocs),
        )
        for source in sources:
            if self.instruction.heredocs and parse_heredoc(source):
                document = next(documents)
                text = _content(document)
                text = (
                    self.stages.expanded(text, self.draft.variables, self.line, as_a_document=True)
                    if document.expand
                    else text
                )
                copier.put(Placed(copier.path_for(document.name), "text", self.line, {"text": spelled(text)}))
            elif self.instruction.name == "ADD" and re.match(r"(https?|git)://|git@", url := self._expanded(source)):
                copier.from_address(url)
            else:
                self._copy_one(copier, self._known(source), copier.flags.get("from"))

    def _copy_one(self, copier: Copier, source: str, other: str | None) -> None:
        if not other:
            copier.from_context(source, unpacks=self.instruction.name == "ADD")
        elif stage := self.stages.stage_named(other, self.line):
            copy_from_stage(copier, stage, other, source)
        else:
            copy_from_image(copier, other, source)

    def _run(self) -> None:
        draft = self.draft
        mounts = RunMounts(self.line, draft, self.reading, self._mount)
        for value in (value for name, value in self.flags if name == "mount"):
            mounts.add(dict(part.partition("=")[::2] for part in next(csv.reader([value]))))
        draft.run_lines.add(self.line)
        text, shell = self._script()
        step = RunLine(self.line, text, shell, draft, self.reading, mounts.secret_files).read()
        mounts.end(step)
        if step and dict(self.flags).get("network") == "none":
            step.network = False

    def _mount(self, source: str, target: str, other: str | None) -> None:
        if other or self.draft.host_path(target) != self.stages.context.path(source):
            self._copy_one(self._copier(target), source, other)

    def _script(self) -> tuple[str, tuple[str, ...]]:
        shell, documents = self.draft.shell, self.instruction.heredocs
        if not self.draft.uses_base_python and "python" not in self.draft.unliftable and shell[1:2] == ("run",):
            shell = shell[next((place for place, word in enumerate(shell) if word.endswith("sh")), 0) :]
        if self.instruction.json:
            return shlex.join(self.args), ("bash", "-c")
        if len(documents) == 1 and parse_heredoc(self.args[0]):
            text = _content(documents[0])
            if not text.startswith("#!"):
                return text, shell
            program = tuple(text[2:].partition("\n")[0].split())
            program = program[program[0].endswith("/env") :]
            return text, (*program, "-e" if re.search(r"perl|ruby|node", program[0]) else "-c")
        return "\n".join([self.args[0], *(f"{one.content}{one.name}" for one in documents)]), shell


def _content(document: DockerfileHeredoc) -> str:
    return chomp_heredoc_content(document.content) if document.chomp else document.content
