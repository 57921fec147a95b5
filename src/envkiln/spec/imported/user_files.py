"""Caches the files that a matrix names with `from`, and converts them to contents for a cell."""

from collections.abc import Mapping

from envkiln.base.platforms import PLATFORMS, Platform
from envkiln.model.editions import Edition
from envkiln.spec.imported.guess import admits_python
from envkiln.spec.imported.parsed import ParsedFile, parse_file
from envkiln.spec.imported.translate_conda import CondaTranslator
from envkiln.spec.imported.translate_pip import PipTranslator
from envkiln.spec.imported.translate_variables import translate_variables
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Table, Text
from envkiln.spec.language.fields import validated
from envkiln.spec.language.model import ABSENT, Contents, From


class UserFiles:
    def __init__(self) -> None:
        self._parsed: dict[tuple[int, Platform, Edition], ParsedFile] = {}

    def parsed(self, asked: From, platform: Platform, rules: Edition) -> ParsedFile:
        if (key := (id(asked), platform, rules)) not in self._parsed:
            self._parsed[key] = parse_file(asked, platform, rules)
        return self._parsed[key]

    def translated(self, asked: From, axes: Mapping[str, str], rules: Edition) -> Translation:
        translation = Translation(self.parsed(asked, PLATFORMS[axes["platform"]], rules), axes)
        CondaTranslator(translation).translate()
        PipTranslator(translation).translate()
        translate_variables(translation)
        _note_overruled_axes(translation)
        return translation


def contents_of(translation: Translation) -> Contents:
    """Convert a translated file to matrix contents, as if the user had typed its packages into the matrix."""
    declared, origin = translation.file.declared, translation.file.asked.file.origin
    of_pip = {line.name for line in translation.file.pip_for(translation.axes["python"])} - translation.met_by_conda
    from_pypi = [
        Text(name, origin)
        for name, framework in translation.file.rules.frameworks.items()
        if translation.axes[name] != ABSENT and framework.distribution in of_pip
    ]
    keys = {
        "conda": [line.text for line in translation.conda],
        "channels": translation.channels,
        "pip": [line.text for line in translation.pip],
        "pip_overrides": declared.overrides,
        "pip_exclude": declared.excluded,
        "exclude_newer": declared.exclude_newer,
        "indexes": translation.indexes,
        "from_pypi": from_pypi,
        "env": translation.env,
        "prepend": translation.prepend,
    }
    table = Table({Text(key, origin): value for key, value in keys.items()})
    table.origin = origin
    return validated(Contents, table)


def _note_overruled_axes(translation: Translation) -> None:
    file, axes = translation.file, translation.axes
    for axis, guess in translation.overruled.items():
        if axis != "python":
            translation.note(
                guess.value.origin, f"the cell has `{axis}: {axes[axis]}`, but this line says {guess.value}"
            )
    if (limit := file.declared.python) and not admits_python(limit, axes["python"]):
        translation.note(limit.origin, f"the cell has `python: {axes['python']}`, but this line says {limit}")
