"""Parses a Dockerfile into stages, replacing the credentials in its URLs with variables."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from e2b_dockerfile_utils import DockerfileInstruction, DockerfileSyntaxError, parse_dockerfile_ast

from envkiln.base.errors import InputError, Origin
from envkiln.base.secrets import hide
from envkiln.spec.language.document import read_text

_NAME = re.compile(r"(?i)(.*[._-])?(docker|container)file([._-].*)?")
_OTHER_KINDS = (".txt", ".yml", ".yaml", ".toml", ".lock", ".py")
_TYPED_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s:@'\"]*:[^/\s$'\"][^/\s'\"]*|(?=[\w-]*\d)[\w-]{20,})(?=@)")
_LARGEST_KB, _MOST_INSTRUCTIONS = 200, 500


def is_a_dockerfile(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name)) and path.suffix.lower() not in _OTHER_KINDS and not path.is_dir()


@dataclass
class BuildStage:
    start: DockerfileInstruction
    name: str
    instructions: list[DockerfileInstruction] = field(default_factory=list)


@dataclass
class ParsedDockerfile:
    path: Path
    escape: str
    arguments: list[DockerfileInstruction] = field(default_factory=list)
    """The ARGs before the first FROM."""
    stages: list[BuildStage] = field(default_factory=list)
    credentials: dict[str, int] = field(default_factory=dict)
    """The variables that replaced credentials in URLs, each with its line number."""


def read_dockerfile(path: Path) -> ParsedDockerfile:
    text, credentials = read_text(path).replace("\r\n", "\n"), dict[str, int]()
    if len(text) > _LARGEST_KB * 1000:
        raise InputError(
            f"the file is over {_LARGEST_KB} kB, which is too large to import",
            hint="check that it is a Dockerfile",
            origin=Origin(path),
        )

    def variable_for(found: re.Match[str]) -> str:
        hide(found[0].rpartition(":")[2])
        line = text.count("\n", 0, found.start()) + 1
        credentials[name := f"CREDENTIALS_{len(credentials) + 1}"] = line
        is_in_single_quotes = text[text.rfind("\n", 0, found.start()) + 1 : found.start()].count("'") % 2
        return f"'\"${{{name}}}\"'" if is_in_single_quotes else f"${{{name}}}"

    try:
        tree = parse_dockerfile_ast(_TYPED_CREDENTIALS.sub(variable_for, text))
    except DockerfileSyntaxError as error:
        hint = "fix the line, which Docker rejects too; a line that continues must end with \\"
        raise InputError(str(error).partition(": ")[2], hint=hint, origin=Origin(path, error.line or 1)) from None
    parsed = ParsedDockerfile(path, tree.escape_token, credentials=credentials)
    for number, one in enumerate(tree.instructions):
        at = Origin(path, one.start_line)
        if number == _MOST_INSTRUCTIONS:
            raise InputError(
                f"the Dockerfile has over {number} instructions", hint="split it, and import one part", origin=at
            )
        if not (one.args or one.json or one.name == "ONBUILD"):
            raise InputError(f"{one.name} has no arguments", hint="complete the line, or remove it", origin=at)
        if one.name == "FROM":
            if len(one.args) != 1 and not (len(one.args) == 3 and one.args[1].upper() == "AS"):
                raise InputError("FROM takes one image", hint="write it as FROM IMAGE [AS NAME]", origin=at)
            parsed.stages.append(BuildStage(one, one.args[2].lower() if one.args[1:] else str(len(parsed.stages))))
        elif parsed.stages:
            parsed.stages[-1].instructions.append(one)
        elif one.name == "ARG":
            parsed.arguments.append(one)
        else:
            raise InputError(f"{one.name} comes before any FROM", hint="move it below a FROM", origin=at)
    if not parsed.stages:
        raise InputError("the file has no FROM instruction", hint="check that it is a Dockerfile", origin=Origin(path))
    return parsed
