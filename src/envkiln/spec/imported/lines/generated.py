"""Reads and validates lock files that another tool generated."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from envkiln.base.errors import InputError, Origin
from envkiln.base.platforms import PLATFORMS
from envkiln.spec.imported.lines.declared import UserFile
from envkiln.spec.language.document import Text, parse_document
from envkiln.spec.language.fields import validated

M = TypeVar("M", bound=BaseModel)

_MERGE_MARKER = re.compile(r"^(<{7}|={7}|>{7})( |$)", re.MULTILINE)


class GeneratedMapping(BaseModel):
    """The base class of mappings in a generated lock.

    Unknown keys are ignored, because they don't affect the packages.
    """

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


def regenerate_hint(command: str) -> str:
    return f"restore the file from version control, or delete it and run `{command}`"


@contextmanager
def regenerated_by(command: str, file: UserFile) -> Iterator[None]:
    """Replace the hint of any error in a generated lock with advice to run `command`, since nobody should edit it by
    hand.
    """
    try:
        yield
    except InputError as error:
        if not error.origin or error.origin.file != file.path:
            raise
        raise InputError(error.cause, hint=regenerate_hint(command), origin=error.origin) from None


def refuse_merge_markers(file: UserFile, command: str) -> None:
    if marker := _MERGE_MARKER.search(file.text):
        origin = Origin(file.path, file.text.count("\n", 0, marker.start()) + 1)
        raise InputError("the file has an unresolved merge conflict", hint=regenerate_hint(command), origin=origin)


def read_generated(file: UserFile, model: type[M], versions: range, command: str) -> M:
    """Parse a generated YAML lock, and check that its format is one of `versions`.

    Hints tell the user to regenerate the file with `command`.
    """
    refuse_merge_markers(file, command)
    with regenerated_by(command, file):
        document = parse_document(file.path, file.text)
        version = document.get(file.value("version"))
        if not isinstance(version, Text) or not re.fullmatch(r"[0-9]{1,9}", version):
            raise InputError("the file does not state its format version", hint="", origin=Origin(file.path))
        if int(version) in versions:
            return validated(model, document)
    cause = f"the file has format {version}, and this envkiln reads {versions[0]} to {versions[-1]}"
    hint = "upgrade envkiln" if int(version) > versions[-1] else regenerate_hint(command)
    raise InputError(cause, hint=hint, origin=version.origin)


def nothing_for_the_platform(file: UserFile, what: str, subdirs: Collection[str], hint: str, at: Origin) -> InputError:
    others = f"only for {', '.join(sorted(subdirs))}" if subdirs else "nor for any other platform"
    if usable := [name for name, platform in PLATFORMS.items() if platform.conda_subdir in subdirs]:
        hint += f"; or build only for its platform, with `platform: {usable[0]}`"
    return InputError(f"{what} has no packages for {file.platform.conda_subdir}, {others}", hint=hint, origin=at)
