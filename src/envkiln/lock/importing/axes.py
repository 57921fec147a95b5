"""Chooses the Python and CUDA versions of an imported environment, and the fallbacks to try if those don't lock."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from envkiln.base.versions import major, numbers
from envkiln.cuda.driver import obstacles
from envkiln.cuda.names import cuda_names
from envkiln.cuda.packages import pypi_cuda
from envkiln.lock.environment.conflicts import LockRefusal
from envkiln.lock.pip.finder import PackageFinder, installable
from envkiln.lock.pip.interpreter import Interpreter
from envkiln.spec.fleet import Fleet
from envkiln.spec.imported.guess import (
    Guess,
    Surroundings,
    allowed_cudas,
    allowed_pythons,
    guess_cuda,
    guess_python,
    guessed_axes,
)
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.parsed import ParsedFile
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT

Guesses = dict[str, Guess]


def first_axes(file: ParsedFile, given: Mapping[str, Guess], fleet: Fleet | None, around: Surroundings) -> Guesses:
    python = given.get("python") or guess_python(file, around)
    cuda = given.get("cuda") or guess_cuda(file, python.value)
    if fleet and not cuda.is_stated and cuda.value != ABSENT:
        if not any(node.accelerator for node in fleet.nodes):
            cuda = _instead(cuda, ABSENT, "since the fleet has no GPU")
        elif cuda.reason.startswith("the usual") and fleet_problems(cuda.value, fleet):
            cuda = usual_cuda(file, cuda, fleet)
    return {"python": python, "cuda": cuda}


def usual_cuda(file: ParsedFile, guess: Guess, fleet: Fleet | None, reason: str = "the usual version") -> Guess:
    allowed = allowed_cudas(file)[0]
    usual = [cuda for cuda in file.rules.imports.usual_cudas if cuda in allowed] or allowed or [guess.value]
    best = min(usual, key=lambda cuda: len(fleet_problems(cuda, fleet)))
    return _instead(guess, best, reason if best == usual[0] else "which runs on the most node types of the fleet")


def fleet_problems(cuda: str, fleet: Fleet | None) -> list[str]:
    """Return one message for each node type of the fleet that can't run this CUDA version."""
    if not fleet or cuda == ABSENT or not (toolkit := fleet.catalog.toolkit(cuda)):
        return []
    found: list[str] = []
    for name, accelerator in ((node.name, node.accelerator) for node in fleet.nodes if node.accelerator):
        reasons = [*obstacles(toolkit, accelerator, fleet.catalog).values()]
        if not toolkit.target_for(accelerator.sm):
            reasons.append(f"CUDA {cuda} has no code for the {accelerator.gpu.name}")
        found += (f"the node type {name} can't run `cuda: {cuda}`: {reason}" for reason in reasons[:1])
    return found


def python_with_most_wheels(file: ParsedFile, guess: Guess, finder: PackageFinder, day: date | None) -> Guess:
    """Return the Python version for which the most of the file's requirements have wheels. `guess` wins a tie.

    The wheels on the index are the best evidence of which Python the file was written for.
    """
    glibc = file.rules.debian[finder.spec.os].glibc

    def lacks_a_wheel(line: PipLine, python: str) -> bool:
        interpreter = Interpreter(f"{python}.99", glibc, file.platform)
        wheels = installable(finder.candidates(line.name, interpreter, wheels=True, sdists=False), interpreter)
        return not any(line.requirement and line.requirement.specifier.contains(one.version) for one in wheels)

    def lacking(python: str) -> list[PipLine]:
        return [line for line in file.pip_for(python) if lacks_a_wheel(line, python)]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(finder.files, {line.name for line in file.pip_for(guess.value)}))
    missing = {python: lacking(python) for python in (guess.value, *allowed_pythons(file, day)[0])}
    best = min(missing, key=lambda python: len(missing[python]))
    gained = next((line for line in missing[guess.value] if line not in missing[best]), None)
    return Guess(Text(best, gained.text.origin), f"since {gained} has a wheel for it") if gained else guess


def other_axes(file: ParsedFile, axes: Guesses, fixed: Mapping[str, Guess], refusal: LockRefusal) -> Iterator[Guesses]:
    """Yield other axes to try after `axes` failed to lock, leaving the `fixed` ones unchanged.

    A newer CUDA supports the same GPUs, so changing CUDA is tried before moving to a newer framework.
    """
    cuda, python = axes["cuda"], axes["python"]
    torch = guessed_axes(file, python.value).get("pytorch")
    if "cuda" not in fixed and cuda.value != ABSENT and refusal.is_about_cuda:
        built_for = torch and pypi_cuda("torch", torch.value)
        why = (
            f"since {'pytorch ' + torch.value if torch else 'a package in the file'} is not available for CUDA "
            f"{cuda.value}"
        )
        if built_for and numbers(built_for) > numbers(cuda.value):
            yield axes | {"cuda": _instead(cuda, built_for, why)}
        elif torch and built_for and major(built_for) < major(cuda.value):
            since = cuda_names().pypi_cuda_since["torch"]
            if major(built_for) >= 11:
                yield axes | {"cuda": _instead(cuda, built_for, why)}
            later = next(release for release in since if major(since[release]) == major(cuda.value))
            enough = max(since[later], cuda.value, key=numbers)
            moved = _instead(cuda, enough, f"which PyPI's torch {later} is built for") if enough != cuda.value else cuda
            yield axes | {"cuda": moved, "pytorch": _instead(torch, later, why)}
        if hinted := refusal.working_axes.get("cuda"):
            yield axes | {"cuda": _instead(cuda, hinted, why)}
    hinted = refusal.working_axes.get("python")
    if hinted and not python.is_stated and hinted in allowed_pythons(file)[0]:
        yield axes | {"python": _instead(python, hinted, f"since the file can't be locked with Python {python.value}")}


def _instead(guess: Guess, value: str, reason: str) -> Guess:
    return Guess(Text(value, guess.value.origin), reason)
