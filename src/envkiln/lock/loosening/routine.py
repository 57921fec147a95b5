"""Separates the notes of a lock or an import that deserve attention from the routine ones.

An exported environment gets a note for nearly every line, which would bury the few that matter. Locks store their notes
as plain text, so a routine note is recognised by its words. The patterns also match the wording in older locks.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from envkiln.base.formatting import listed

_ROUTINE = re.compile(
    "|".join(
        [
            # The package only served the machine that the file was exported from.
            " is a base package of the system that exported the file",
            # The version stays, and only the build changes.
            " (gets|is taken in) another build, since ",
            ", in the build that the cell's `cuda` chooses",
            "^(these come from conda, to match|from conda, like) the framework that they are compiled against: ",
            # The cell's `cuda` decides which of NVIDIA's packages are installed.
            " is left out, since the cell has no CUDA",
            " is left out, since (the cell's `cuda: |the framework brings )",
            " is left to (the cell's `cuda: |the framework, )",
            r" is (installed|taken) as \S+, for the cell's CUDA$",
            # The original tool would have done the same.
            ", as it does when conda installs the file",
            # envkiln supplied what a package needs in order to run.
            r"^((Debian|Ubuntu)'s )?\S+ is added, since ",
            ", unless `env` sets it$",
            "^the conda command has its own Python in ",
            # `import` did what the file requests, or dropped something that has no effect on the image.
            ", as the file says$",
            "` installs the project itself$",
            " is skipped, since (the image doesn't use it|nothing that it makes is copied)",
            " is left out of the image, since it was only used to install ",
            ": the apt upgrade is not needed, ",
            " becomes a link to the image's only Python environment, ",
            ", so it became a check that `envkiln test` runs$",
        ]
    )
)
_ABOUT_A_LINE = re.compile(r"(?P<file>.+?):\d+: (?P<subject>\S+) (?P<remark>.+)")
_MOST_REPEATS = 4


class SplitNotes(NamedTuple):
    important: list[str]
    routine: list[str]


def split_notes(notes: Iterable[str]) -> SplitNotes:
    """Split notes into those that the user should read and those that need no action. An unknown note is important.

    If many lines of a file get the same important remark, the first note stands for them all and the rest are routine.
    """
    split, alike = SplitNotes([], []), defaultdict[object, list[tuple[str, str]]](list)
    for note in notes:
        if _ROUTINE.search(note):
            split.routine.append(note)
        elif found := _ABOUT_A_LINE.fullmatch(note):
            alike[found["file"], found["remark"]].append((note, found["subject"]))
        else:
            alike[note].append((note, ""))
    for group in alike.values():
        first, *rest = texts = [note for note, _ in group]
        subjects = [subject for _, subject in group]
        if len(set(subjects)) > _MOST_REPEATS:
            split.important.append(f"{first} (likewise {listed(subjects[1:], 3)})")
            split.routine.extend(rest)
        else:
            split.important.extend(texts)
    return split
