"""Tries a package's compiled parts, public modules and commands, and tells the optional from the broken."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envkiln.base.formatting import counted
from envkiln.judge.audit.evidence.importance import family_of
from envkiln.judge.audit.evidence.known import is_optional
from envkiln.judge.audit.evidence.scanned_file import tried_names
from envkiln.judge.testing.failure import lacks_the_driver
from envkiln.judge.testing.package import TestedPackage
from envkiln.sandbox.bubblewrap import Outcome

_PROBE = Path(__file__).parent / "scripts" / "probe.py"
_MOST = {"extension": 100, "library": 30, "module": 400, "command": 8}
_LINES_SHOWN = 4
_MISMATCH = re.compile(
    r"(Import|OS)Error: .*undefined symbol|version `.*' not found|executable stack|Descriptors cannot"
    r"|no locator available|_ARRAY_API|multiarray failed to import|numpy\.\w+ size changed"
)
"""No package means to have these. They show that two things in the image don't fit."""
_BROKEN_COMMAND = re.compile(
    r"won't start|FileNotFoundError.*/bin/|Exec format|crashed|No module named '(pkg_resources|distutils|imp)'"
    r"|cannot open shared object|SyntaxError"
)
_LOST_NAME = re.compile(r"ImportError: cannot import name|AttributeError: (module|`np\.)")
_UNLOADED = re.compile("cannot open shared object|crashed")


class Attempt(NamedTuple):
    kind: str
    name: str
    failure: str

    def __str__(self) -> str:
        return f"{self.name.rpartition('/')[2]}: {self.failure}"


class DeepTest:
    def __init__(self, package: TestedPackage, root: Path) -> None:
        self._package, self._root = package, root
        self._all = {
            "extension": package.extensions,
            "library": package.libraries,
            "command": package.commands,
            "module": package.submodules,
        }
        self.parts = [(kind, name) for kind, names in self._all.items() for name in names[: _MOST[kind]]]

    def command(self, python: str) -> list[str]:
        return [python, "-c", _PROBE.read_text(), json.dumps([self._package.tops, self.parts])]

    def verdict(self, outcome: Outcome) -> tuple[bool, str]:
        """Whether it passed, and what there is to say."""
        attempts = [Attempt(*json.loads(line)) for line in outcome.stdout.splitlines() if line.startswith('["')]
        if len(attempts) < len(self.parts):
            return False, f"it ended with status {outcome.status} after {len(attempts)} parts. {outcome.stderr}".strip()
        failed = [one for one in attempts if one.failure and (one.kind, one.failure) != ("command", "no end")]
        for_gpus = [one for one in failed if lacks_the_driver(one.failure)]
        broken = [one for one in failed if one not in for_gpus and self._is_broken(one, attempts)]
        optional = [one for one in failed if one not in (*for_gpus, *broken)]
        lines = [*_listed("broken", broken), *_listed("optional", optional), *_listed("needs a GPU", for_gpus)]
        if untried := sum(map(len, self._all.values())) - len(self.parts):
            lines.append(f"tried the first {len(self.parts)} parts, and not {untried} more")
        return not broken, "\n".join(lines)

    def _is_broken(self, attempt: Attempt, attempts: Sequence[Attempt]) -> bool:
        if attempt.kind == "command":
            # A side tool may be left over or need more than its package does, and any may need an extra.
            is_main = len(self._package.commands) == 1 or attempt.name.endswith(f"/{self._package.name}")
            lacks_a_module = not self._package.has_extras and "ModuleNotFoundError" in attempt.failure
            if is_main and (lacks_a_module or _LOST_NAME.search(attempt.failure)):
                return True
            return bool(_MISMATCH.search(attempt.failure) or _BROKEN_COMMAND.search(attempt.failure))
        working = [one for one in attempts if not one.failure]
        path = attempt.name if "/" in attempt.name else f"/{attempt.name.replace('.', '/')}.cpython-"
        if is_optional(path) or any(family_of(one.name) == family_of(attempt.name) for one in working):
            return False
        # One that objects to being imported by that name has been loaded all the same.
        compiled = (one for one in attempts if one.kind in ("extension", "library"))
        is_alone = all(_UNLOADED.search(one.failure) or _MISMATCH.search(one.failure) for one in compiled)
        if attempt.kind != "module" and is_alone and _UNLOADED.search(attempt.failure):
            return not self._is_only_tried(attempt.name.rpartition(".")[2])
        return bool(_MISMATCH.search(attempt.failure)) and (attempt.kind != "library" or is_alone)

    def _is_only_tried(self, name: str) -> bool:
        modules = (self._root / path[1:] for path in self._package.files if path.endswith(".py"))
        return any(
            name in tried_names(path.read_bytes()) for path in modules if path.is_file() and not path.is_symlink()
        )


def _listed(heading: str, attempts: Sequence[Attempt]) -> Iterator[str]:
    by_failure: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        by_failure.setdefault(attempt.failure, []).append(attempt)
    for first, *others in list(by_failure.values())[:_LINES_SHOWN]:
        yield f"{heading}: {str(first)[:300]}" + (f" (and {len(others)} more)" if others else "")
    if more := sum(map(len, list(by_failure.values())[_LINES_SHOWN:])):
        yield f"{heading}: {counted(more, 'other part')}"
