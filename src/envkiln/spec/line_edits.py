"""Edits to a spec's package lines. The solver uses them to test a hint or to loosen an imported file's pins."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from envkiln.spec.language.document import Text
from envkiln.spec.merge import Spec

LineKey = Literal["conda", "pip", "pip_constraints", "pip_overrides"]


class LineEdit(NamedTuple):
    """The replacement of one line. Without `old` it adds a line, and without `new` it removes one."""

    key: LineKey
    old: str | None
    new: Text | None


def lines_of(spec: Spec) -> dict[LineKey, list[Text]]:
    return {
        "conda": [*spec.conda],
        "pip": [*spec.pip.wanted],
        "pip_constraints": [*spec.pip.constraints],
        "pip_overrides": [*spec.pip_overrides],
    }


def with_edits(spec: Spec, edits: Iterable[LineEdit]) -> Spec:
    lines = lines_of(spec)
    for key, old, new in edits:
        edited = [new if line == old else line for line in lines[key]] if old else [*lines[key], new]
        lines[key] = [*filter(None, edited)]
    pip = replace(spec.pip, wanted=lines["pip"], constraints=lines["pip_constraints"])
    return replace(spec, conda=tuple(lines["conda"]), pip=pip, pip_overrides=tuple(lines["pip_overrides"]))
