"""Finds, for each conda line of an imported file, the closest available package that solves with the others."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from envkiln.base.errors import InputError
from envkiln.base.globs import is_among
from envkiln.lock.environment.conda_request import CondaRequest, requested, try_solve
from envkiln.lock.environment.resolver import Solvers
from envkiln.lock.loosening.substitutes import Substitute, Substitutes
from envkiln.model.facts import frameworks
from envkiln.model.lock import CondaPackage
from envkiln.spec.cell import Cell
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.language.requirements import requirement_name


class CondaLoosening:
    def __init__(self, cell: Cell, solvers: Solvers) -> None:
        self._cell, self._solver = cell, solvers.conda
        lines = [(line, translation) for translation in cell.translations for line in translation.conda]
        records = self._solver.listed([line.name for line, _ in lines]) if lines else {}
        self.steps = {line: Substitutes(line, records.get(line.name, []), one, solvers.pip) for line, one in lines}
        self._is_exported = {line: one.file.is_export for line, one in lines}
        self.chosen: dict[CondaLine, Substitute] = {}
        self._fixed = self._own_requests()
        for line in (line for line, steps in self.steps.items() if steps.has_another_hash()):
            cause = (
                f"the hash of {line.name} {line.pinned} {line.build} on the channel differs from the hash in this file"
            )
            hint = "check your conda mirror; if you trust it, regenerate this file"
            raise InputError(cause, hint=hint, origin=line.origin)

    def frameworks_for_pypi(self) -> list[str]:
        """Return the frameworks that the file requests from conda, but that conda can't solve for this cell.

        A framework is also returned if conda lacks a package that is tied to it, such as torchvision.
        """
        found = []
        for name, framework in frameworks().items():
            tied = self._cell.rules.imports.tied_to_torch if name == "pytorch" else ()
            lines = [line for line in self.steps if line.name == framework.conda or is_among(line.name, tied)]
            is_asked = any(line.name == framework.conda for line in lines) and name not in self._cell.spec.from_pypi
            if is_asked and not self._solves([Substitute(line.in_any_build()) for line in lines]):
                found.append(name)
        return found

    def choose(self, on_pypi: Sequence[str]) -> None:
        """Choose the closest package that solves for each conda line of an imported file, and store it in `chosen`.

        conda is not allowed to install the frameworks in `on_pypi`, so packages that depend on them come from PyPI too.
        """
        of_pip = set(map(requirement_name, self._cell.spec.pip.wanted))
        of_pip -= {project for translation in self._cell.translations for project in translation.met_by_conda}
        for name, framework in frameworks().items():
            if name in (*on_pypi, *self._cell.spec.from_pypi) or framework.distribution in of_pip:
                self._fixed.append(CondaRequest(f"no {name}", (), None, (f"{framework.variant} <0",)))
        self.chosen = {}
        with ThreadPoolExecutor(8) as pool:
            firsts = dict(pool.map(lambda line: (line, next(iter(self.steps[line]), None)), self.steps))
        if not self._solves([]):
            return
        ranked = sorted(self.steps, key=self._rank)
        self._take([(line, step) for line in ranked if (step := firsts[line])])

    def loosen_further(self, project: str) -> bool:
        """Allow any version of `project`, whose pin in an imported `conda env export` conflicts with pip's packages.

        Return False if there is no such line, or if the line already allows any version.
        """
        for line, step in self.chosen.items():
            if self._is_exported[line] and self.steps[line].project == project and line.name != "python":
                free = next((one for one in self.steps[line] if _is_any_version(one, project)), step)
                if free != step and not _is_any_version(step, project):
                    self.chosen[line] = free
                    return True
        return False

    def _take(self, choices: Sequence[tuple[CondaLine, Substitute]]) -> None:
        """Settle on a package for each imported conda line in `choices`, and store it in `chosen`.

        The paired first choice is kept if it solves, and otherwise looser replacements are tried. Most lines solve
        together, so the list is tried whole and then bisected.
        """
        if self._fits([step for _, step in choices]):
            self.chosen |= choices
        elif len(choices) > 1:
            self._take(choices[: len(choices) // 2])
            self._take(choices[len(choices) // 2 :])
        elif step := next((step for step in self._later_steps(*choices[0]) if self._fits([step])), None):
            self.chosen[choices[0][0]] = step

    def _later_steps(self, line: CondaLine, failed: Substitute) -> Iterator[Substitute]:
        """Yield the other replacements to try for an imported conda line, after the replacement `failed` didn't solve.

        If a hand-written line solves on its own, it merely conflicts with other lines. No other version is offered for
        such a line, so that the user sees the conflict.
        """
        for step in self.steps[line]:
            if step.changes_version and not self._is_exported[line] and self._solves([Substitute(line.in_any_build())]):
                return
            if step != failed:
                yield step

    def _fits(self, steps: Sequence[Substitute]) -> bool:
        return not any(step.conda for step in steps) or self._solves([*self.chosen.values(), *steps])

    def _solves(self, steps: Sequence[Substitute]) -> bool:
        specs = tuple(step.conda.text for step in steps if step.conda)
        packages = try_solve(self._solver, [*self._fixed, CondaRequest("the file's lines", specs)])
        if packages:
            self._prefer(packages)
        return packages is not None

    def _prefer(self, packages: Sequence[CondaPackage]) -> None:
        """Make the solver prefer `packages`, so that the next solve is quick if they still fit."""
        self._solver = replace(self._solver, preferred=packages, have_moved=False)

    def _own_requests(self) -> list[CondaRequest]:
        of_files = {line.text for line in self.steps}
        return [request for request in requested(self._cell) if request.label not in of_files]

    def _rank(self, line: CondaLine) -> tuple[bool, ...]:
        """Return a sort key that puts Python first, then frameworks, then Python packages.

        Lines that are chosen earlier are more likely to keep their versions.
        """
        is_framework = any(line.name == framework.conda for framework in frameworks().values())
        return line.name != "python", not is_framework, not self.steps[line].is_for_python


def _is_any_version(step: Substitute, project: str) -> bool:
    return not step.conda.version if step.conda else step.pip == project
