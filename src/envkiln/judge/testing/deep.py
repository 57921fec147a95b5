"""Tries a package's compiled parts, public modules and commands, and separates optional failures from real breakage."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from envkiln.base.formatting import counted
from envkiln.judge.audit.evidence.importance import family_of
from envkiln.judge.audit.evidence.known import is_optional
from envkiln.judge.audit.evidence.scanned_file import tried_names
from envkiln.judge.testing.distribution import Distributions
from envkiln.judge.testing.failure import CheckVerdict, lacks_the_driver
from envkiln.judge.testing.misfit import Misfit, misfit_in
from envkiln.judge.testing.package import TestedPackage
from envkiln.sandbox.interface import Outcome

_PROBE = Path(__file__).parent / "scripts" / "probe.py"
_MOST = {"extension": 100, "library": 30, "module": 400, "command": 8}
_LINES_SHOWN = 4
_MANY_MODULES = 5
_NEEDS_A_GPU, _UNTRIED = "needs a GPU", "tried the first"
_HEADINGS = ("broken", "stale", "optional", _NEEDS_A_GPU)
_MISMATCH = re.compile(
    r"(Import|OS)Error: .*undefined symbol|version `.*' not found|executable stack|Descriptors cannot"
    r"|no locator available|_ARRAY_API|multiarray failed to import|numpy\.\w+ size changed"
)
"""A pattern for errors that no package intends. They show that two things in the image are incompatible."""
_BROKEN_COMMAND = re.compile(
    r"won't start|FileNotFoundError.*/bin/|Exec format|crashed|No module named '(pkg_resources|distutils|imp)'"
    r"|cannot open shared object|SyntaxError|ImportError: cannot import name|AttributeError: (module|`np\.)"
)
_UNLOADED = re.compile("cannot open shared object|crashed")


class Attempt(NamedTuple):
    kind: str
    name: str
    failure: str
    traceback: str

    def __str__(self) -> str:
        return f"{self.name.rpartition('/')[2]}: {self.failure}"

    @property
    def output(self) -> str:
        return self.traceback or self.failure


class DeepTest:
    def __init__(
        self, package: TestedPackage, installed: Distributions, remedies: Callable[[list[str]], list[str]]
    ) -> None:
        self._remedies = remedies
        self._package, self._installed, self._root = package, installed, installed.root
        self._all = {
            "extension": package.extensions,
            "library": package.libraries,
            "command": [path for path in package.commands if self._is_a_program(path)],
            "module": package.submodules,
        }
        self.parts = [(kind, name) for kind, names in self._all.items() for name in names[: _MOST[kind]]]

    def command(self, python: str) -> list[str]:
        return [python, "-c", _PROBE.read_text(), json.dumps([self._package.tops, self.parts])]

    def verdict(self, outcome: Outcome) -> CheckVerdict:
        if self._package.tops and "imported" not in outcome.stdout.splitlines():
            return CheckVerdict(None, "the package itself did not import")
        attempts = [Attempt(*json.loads(line)) for line in outcome.stdout.splitlines() if line.startswith('["')]
        if len(attempts) < len(self.parts):
            message = f"it ended with status {outcome.status} after {len(attempts)} parts. {outcome.stderr}"
            return CheckVerdict(False, message.strip())
        by_heading: dict[str, list[Attempt]] = {heading: [] for heading in _HEADINGS}
        for one in (one for one in attempts if one.failure and (one.kind, one.failure) != ("command", "no end")):
            by_heading[self._heading(one, attempts)].append(one)
        lines = [line for heading, failed in by_heading.items() for line in _listed(heading, failed)]
        if untried := sum(map(len, self._all.values())) - len(self.parts):
            lines.append(f"{_UNTRIED} {len(self.parts)} parts, and not {untried} more")
        outputs = list({one.failure: one.output for one in by_heading["broken"]}.values())
        return CheckVerdict(not outputs, "\n".join([*lines, *self._remedies(outputs[:_LINES_SHOWN])]))

    def _heading(self, attempt: Attempt, attempts: Sequence[Attempt]) -> str:
        if lacks_the_driver(attempt.output):
            return _NEEDS_A_GPU
        misfit = misfit_in(attempt.output, self._installed)
        if attempt.kind == "command":
            if self._is_broken_command(attempt, misfit):
                return "broken"
        elif self._is_broken(attempt, attempts) or (misfit and self._matters(attempt, misfit, attempts)):
            return "broken"
        return "stale" if misfit else "optional"

    def _matters(self, attempt: Attempt, misfit: Misfit, attempts: Sequence[Attempt]) -> bool:
        """Return whether a module that fails to import, because of another package's version, should fail the check.

        Even healthy packages have unmaintained modules and back ends for old versions, so only a top-level or
        widespread failure counts.
        """
        own = self._installed.owner_of_module(attempt.name)
        if not own or not misfit.user.always_needs(misfit.provider.name):
            return False
        if misfit.user is not own and not own.always_needs(misfit.user.name):
            return False
        is_at_the_top = attempt.name.rpartition(".")[0] in self._package.tops
        alike = sum(one.failure == attempt.failure for one in attempts)
        return is_at_the_top or alike >= max(_MANY_MODULES, len(attempts) / 10)

    def _is_broken_command(self, attempt: Attempt, misfit: Misfit | None) -> bool:
        """Return whether the failure of one of a package's programs, run with --help, means that the package is broken.

        A program that is not named like the package may be obsolete or need extras, so it counts only for an error such
        as an undefined symbol.
        """
        if _MISMATCH.search(attempt.failure):
            return True
        if self._package.is_side_command(attempt.name):
            return False
        lacks_a_module = not self._package.has_extras and "ModuleNotFoundError" in attempt.failure
        return bool(misfit or lacks_a_module or _BROKEN_COMMAND.search(attempt.failure))

    def _is_a_program(self, path: str) -> bool:
        """Return whether a file in bin/ is meant to be run.

        Packages also put files there that are only sourced or read.
        """
        if (file := self._root / path[1:]).is_symlink() or not file.is_file():
            return True
        with file.open("rb") as stream:
            return bool(file.stat().st_mode & 0o111) and stream.read(4).startswith((b"#!", b"\x7fELF"))

    def _is_broken(self, attempt: Attempt, attempts: Sequence[Attempt]) -> bool:
        working = [one for one in attempts if not one.failure]
        path = attempt.name if "/" in attempt.name else f"/{attempt.name.replace('.', '/')}.cpython-"
        if is_optional(path) or any(family_of(one.name) == family_of(attempt.name) for one in working):
            return False
        # A compiled part that raises any other error on import was still loaded, so it counts as working here.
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


def unchecked_parts(message: str) -> str:
    """Return the lines of a deep check's report that say which of a package's modules and binaries were not tested.

    Those either need a GPU, or were over the limit on how many are tried.
    """
    return "\n".join(line for line in message.splitlines() if line.startswith((_NEEDS_A_GPU, _UNTRIED)))


def _listed(heading: str, attempts: Sequence[Attempt]) -> Iterator[str]:
    by_failure: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        by_failure.setdefault(attempt.failure, []).append(attempt)
    for first, *others in list(by_failure.values())[:_LINES_SHOWN]:
        yield f"{heading}: {str(first)[:300]}" + (f" (and {len(others)} more)" if others else "")
    if more := sum(map(len, list(by_failure.values())[_LINES_SHOWN:])):
        yield f"{heading}: {counted(more, 'other part')}"
