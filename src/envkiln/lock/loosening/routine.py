"""An export has a note for nearly every line. The routine ones are printed together, so that the others are read."""

import re
from collections import defaultdict
from collections.abc import Iterable

_ROUTINE = {
    " is a base package of the system that exported": "base packages of the exporting system are left to the solver",
    " is taken in another build": "the same versions are taken in other builds",
    " is left out, since the cell has no CUDA": "CUDA's packages are left out, since the cell has no CUDA",
}
_FEWEST = 4


def condensed(notes: Iterable[str]) -> list[str]:
    notes, routine = list(notes), defaultdict(list)
    for note in notes:
        if found := re.match(rf"(.+?):(\d+): \S+({'|'.join(_ROUTINE)})", note):
            routine[found[1], _ROUTINE[found[3]]].append((note, found[2]))
    together = {kind: dict(found) for kind, found in routine.items() if len(found) >= _FEWEST}
    return [
        *(note for note in notes if not any(note in lines for lines in together.values())),
        *(f"{file}, lines {', '.join(lines.values())}: {text}" for (file, text), lines in together.items()),
    ]
