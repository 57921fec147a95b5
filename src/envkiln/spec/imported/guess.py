"""Infers which Python, CUDA and framework versions an imported file is meant for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from envkiln.base.errors import InputError, Origin
from envkiln.base.globs import is_among
from envkiln.base.versions import major, numbers, series
from envkiln.cuda.packages import local_version_cuda, named_cuda_major, pypi_cuda, runtime_wheel_cuda
from envkiln.model.import_rules import ImportRules
from envkiln.spec.imported.lines.conda_line import CondaLine
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.named_pythons import in_guides, in_version_files
from envkiln.spec.imported.parsed import ParsedFile
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.model import ABSENT
from envkiln.spec.language.requirement_files import LARGEST_MB
from envkiln.spec.language.requirements import version_or_none

_IN_A_BUILD = re.compile(r"cuda(1\d)\.?(\d)")
_IN_AN_ADDRESS = re.compile(r"(?:[/+_-]|%2B|\d)cu(?:da-?)?(1\d)\.?(\d)\b", re.IGNORECASE)


class Guess(NamedTuple):
    value: Text
    """The inferred version, positioned at the line that implies it."""
    reason: str
    is_stated: bool = False
    """True if the imported file states this Python, CUDA or framework version, and False if it is only inferred."""
    is_advised: bool = False
    """True if the project's README names this Python version. Another is then tried only if this one can't be solved.
    """


class Surroundings(NamedTuple):
    """The folders around an imported file, and the date of its project. Only `envkiln import` provides them."""

    folders: Sequence[Path]
    """The file's folder and its parents, up to the project's root."""
    day: date | None = None


def guessed_axes(file: ParsedFile, python: str | None = None) -> dict[str, Guess]:
    guesses = {"python": guess_python(file)}
    python = python or guesses["python"].value
    return guesses | {"cuda": guess_cuda(file, python)} | dict([*_frameworks(file, python)][:1])


def guess_python(file: ParsedFile, surroundings: Surroundings | None = None) -> Guess:
    """Infer the Python version that a file is meant for.

    Only `envkiln import` passes `surroundings`, such as the README. It writes the result into the matrix, so that a
    later edit to the README does not rename a cell.
    """
    folders, day = surroundings or ([file.path.parent], None)
    allowed, limit = allowed_pythons(file, day)
    if len(allowed) == 1 and limit:
        return Guess(Text(allowed[0], limit.origin), "as the file says", is_stated=True)
    if file.rules.imports.reads_version_files:
        if named := _first_allowed(in_version_files(folders), allowed):
            return Guess(named, "as the file says", is_stated=True)
    elif (beside := file.path.with_name(".python-version")).is_file():
        found = re.search(r"3\.\d+", read_text(beside))
        if found and found[0] in allowed:
            return Guess(Text(found[0], Origin(beside)), "as the file says", is_stated=True)
    if named := _first_allowed(in_guides(folders) if surroundings else (), allowed):
        return Guess(named, "as its command says", is_advised=True)
    when = f" in {day.year}" if day else ""
    origin, reason = limit.origin if limit else Origin(file.path), f"the usual one{when} that the file allows"
    for line, lowest, highest in _python_ranges(file):
        if (narrowed := [one for one in allowed if lowest <= numbers(one)[1] <= highest]) and narrowed[0] != allowed[0]:
            origin, reason = line.text.origin, f"to go with {line}"
        allowed = narrowed or allowed
    return Guess(Text(allowed[0], origin), reason)


def _first_allowed(ranges: Iterable[Text], allowed: Sequence[str]) -> Text | None:
    for asked in ranges:
        with suppress(InputError, StopIteration):
            return Text(next(python for python in allowed if admits_python(asked, python)), asked.origin)
    return None


def _usual_pythons(known: ImportRules, day: date | None) -> list[str]:
    """Return the candidate Python versions, starting with the most likely one for packages from `day`.

    Python has had a new version each October since 3.8 in 2019, and most packages have wheels for it a year later.
    """
    usual = (day - timedelta(days=300)).year - 2012 if day else None
    if usual is None or usual >= numbers(known.usual_pythons[0])[1]:
        return list(known.usual_pythons)
    minor = max(usual, 7)
    return sorted(known.usual_pythons, key=lambda python: abs(numbers(python)[1] - minor + 0.25))


def allowed_pythons(file: ParsedFile, day: date | None = None) -> tuple[list[str], Text | None]:
    """Return the Python versions that a file allows, and the line that limits them.

    The first version is the best fit for packages from `day`.
    """
    line, limit, usual = file.conda_line("python"), file.declared.python, _usual_pythons(file.rules.imports, day)
    if line and line.pinned and line.pinned.count("."):
        allowed, limit = [series(line.pinned)], line.text
    elif limit := Text(f"=={line.pinned}.*" if line.pinned else line.version, line.origin) if line else limit:
        allowed = [one for one in usual if admits_python(limit, one)]
    else:
        allowed = usual
    if limit and not any(one.startswith("3.") for one in allowed):
        hint = "envkiln builds images with Python 3.6 and later; change this line"
        raise InputError("the file requires a Python version that is not available", hint=hint, origin=limit.origin)
    for address in (line.text for line in file.pip if not line.requirement):
        found = re.search(r"-cp3(\d+)-cp3\d+m?-(many)?linux", address)
        if found and "python_" not in address and f"3.{found[1]}" in allowed:
            return [f"3.{found[1]}"], address
    return allowed, limit


def admits_python(specifiers: Text, python: str) -> bool:
    """Return whether the specifiers allow a Python version. For a series such as 3.12, any patch version is enough."""
    try:
        asked = [SpecifierSet(alternative) for alternative in specifiers.split("|")]
    except InvalidSpecifier:
        hint = "write it like >=3.10,<3.13"
        raise InputError(
            f"'{specifiers}' is not a valid range of Python versions", hint=hint, origin=specifiers.origin
        ) from None
    releases = [python] if python.count(".") > 1 else [f"{python}.{patch}" for patch in range(30)]
    return any(one.contains(release) for one in asked for release in releases)


def _python_ranges(file: ParsedFile) -> Iterator[tuple[PipLine, int, int]]:
    for line in file.pip:
        if not line.requirement or "python" in str(line.requirement.marker):
            continue
        releases = file.rules.imports.pythons.get(line.name.removesuffix("-gpu").removesuffix("-cpu"), {})
        reached = [since for since in releases if line.pinned and Version(since).release <= line.pinned.release]
        if reached:
            yield line, *releases[reached[-1]]
        elif file.is_freeze and not file.declared.is_lock and line.name in file.rules.imports.backports:
            yield line, 0, file.rules.imports.backports[line.name]


def guess_cuda(file: ParsedFile, python: str) -> Guess:
    guess, (allowed, limit) = _likeliest_cuda(file, python), allowed_cudas(file)
    if guess.is_stated or not (limit and allowed):
        return guess
    if len(allowed) == 1:
        return Guess(Text(allowed[0], limit.origin), "as the file says", is_stated=True)
    return guess if guess.value in allowed else Guess(Text(allowed[0], limit.origin), f"the usual one within {limit}")


def allowed_cudas(file: ParsedFile) -> tuple[list[str], CondaLine | None]:
    """Return the CUDA versions that a file allows, best first, and the first line that limits them, such as
    `pytorch-cuda>=11.7`.
    """
    known = file.rules.imports
    cudas = dict.fromkeys([*known.usual_cudas, *sorted(file.rules.hardware["toolkits"], key=numbers, reverse=True)])
    lines = [line for line in map(file.conda_line, known.cuda_namers) if line and _is_a_range(file, line)]
    ranges = [str(line.specifiers) for line in lines] + ["<12" for line in lines if line.name == "cudatoolkit"]
    allowed = [cuda for cuda in cudas if not SpecifierSet(",".join([f"=={cuda}.*", *ranges])).is_unsatisfiable()]
    return allowed, next(iter(lines), None)


def _is_a_range(file: ParsedFile, line: CondaLine) -> bool:
    return file.rules.imports.reads_cuda_ranges and bool(line.specifiers) and "." not in (line.pinned or "")


def _likeliest_cuda(file: ParsedFile, python: str) -> Guess:
    named, known = file.pip_for(python), file.rules.imports
    for version, origin in _stated_cudas(file, named):
        if version == ABSENT or version in file.rules.hardware["toolkits"]:
            return Guess(Text(version, origin), "as the file says", is_stated=True)
    for name, version in (*_pinned_frameworks(file, named), *_torch_in_a_comment(file, named)):
        if cuda := pypi_cuda(project := file.rules.frameworks[name].distribution, version, known.pypi_cuda_since):
            return Guess(Text(cuda, version.origin), f"which PyPI's {project} {version} is for")
    for line in (line for line in named if line.name in ("tensorflow", "tensorflow-gpu")):
        cudas = known.tensorflow_cuda
        if cuda := next(
            (cudas[since] for since in reversed(cudas) if line.pinned and line.pinned.release >= numbers(since)), None
        ):
            return Guess(Text(cuda, line.text.origin), f"which {line} is for")
    for line in named:
        extras = line.requirement.extras if line.requirement else ()
        majors = (named_cuda_major(f"-{word.replace('_', '-')}") for word in (line.name, *extras))
        if number := next(filter(None, majors), None):
            usual = next((cuda for cuda in known.usual_cudas if major(cuda) == number), f"{number}.2")
            return Guess(Text(usual, line.text.origin), f"since {line.name} is for CUDA {number}")
    origins = {line.name: line.origin for line in file.conda} | {line.name: line.text.origin for line in named}
    for name in (name for name in origins if is_among(name, [*known.for_gpus, *known.cuda_namers])):
        return Guess(Text(_usual_cuda(named, python, known), origins[name]), f"the usual one, since {name} uses a GPU")
    return Guess(Text(ABSENT, Origin(file.path)), "since the file names nothing that uses a GPU")


def _torch_in_a_comment(file: ParsedFile, named: list[PipLine]) -> Iterator[tuple[str, Text]]:
    """Yield the torch version from a commented-out line in `pip freeze` output, where people install torch by hand."""
    if file.is_freeze and not file.declared.is_lock and all(line.name != "torch" for line in named):
        for number, line in enumerate(read_text(file.path, largest_mb=LARGEST_MB).splitlines(), start=1):
            if found := re.match(r"[\s#-]*torch==(\d+\.\d+)", line):
                yield "pytorch", Text(found[1], Origin(file.path, number))


def _usual_cuda(named: list[PipLine], python: str, known: ImportRules) -> str:
    """Return the default CUDA version for a file that uses a GPU but names no version.

    Choose a newer one if the oldest torch that the file allows needs it. For Python before 3.9, choose that of the last
    torch that supports this Python.
    """
    releases = [since for since, (lowest, _) in known.pythons["torch"].items() if lowest <= numbers(python)[1]]
    if numbers(python)[1] < 9 and (last := pypi_cuda("torch", releases[-1] if releases else "", known.pypi_cuda_since)):
        return last
    bounds = (
        bound for line in named if line.name == "torch" and line.requirement for bound in line.requirement.specifier
    )
    lowest = (
        pypi_cuda("torch", bound.version, known.pypi_cuda_since)
        for bound in bounds
        if bound.operator in (">=", ">", "~=")
    )
    return max([known.usual_cudas[0], *filter(None, lowest)], key=numbers)


def _stated_cudas(file: ParsedFile, named: list[PipLine]) -> Iterator[tuple[str, Origin]]:
    """Yield each CUDA version that the file states, with its position, most reliable first.

    A framework's own line comes first, because it decides what runs.
    """
    for line in named:
        local = (line.pinned and line.pinned.local) or ""
        if file.rules.framework_of(line.name) and (cuda := ABSENT if local == "cpu" else local_version_cuda(local)):
            yield cuda, line.text.origin
    for conda in (
        conda for conda in file.conda if conda.name in {one.variant for one in file.rules.frameworks.values()}
    ):
        if "cpu" in conda.build:
            yield ABSENT, conda.origin
    # If there are CUDA runtime wheels for several versions, the older ones are leftovers, so prefer the newest.
    runtimes = ((runtime_wheel_cuda(line.name, str(line.pinned)), line.text.origin) for line in named if line.pinned)
    yield from sorted(((cuda, at) for cuda, at in runtimes if cuda), key=lambda one: numbers(one[0]), reverse=True)
    for name in file.rules.imports.cuda_namers:
        stated = file.conda_line(name)
        if stated and not _is_a_range(file, stated) and (found := re.match(r"[=> ]*(\d+\.\d+)", stated.version)):
            yield found[1], stated.origin
    for conda in file.conda:
        if conda.name in ("cpuonly", "pytorch-cpu"):
            yield ABSENT, conda.origin
        if found := _IN_A_BUILD.search(conda.build):
            yield f"{found[1]}.{found[2]}", conda.origin
    yield from _by_addresses(file, named)
    if file.declared.cuda:
        typed = file.declared.cuda
        yield (
            series(typed)
            if "." in typed
            else next((v for v in file.rules.imports.usual_cudas if major(v) == major(typed)), ""),
            typed.origin,
        )
    if not any(is_among(line.name, file.rules.imports.for_gpus) for line in named):
        yield from ((ABSENT, line.text.origin) for line in named if line.name == "tensorflow-cpu")


def _by_addresses(file: ParsedFile, named: list[PipLine]) -> Iterator[tuple[str, Origin]]:
    indexes = [index.url for index in file.declared.indexes]
    applying = {line.text for line in named}
    places = [*indexes, *(line.text for line in file.pip if line.text in applying or not line.requirement)]
    for text in (*places, *file.declared.channels):
        if found := _IN_AN_ADDRESS.search(text.partition(" --hash")[0]):
            yield f"{found[1]}.{found[2]}", text.origin
    yield from ((ABSENT, text.origin) for text in places if re.search(r"/whl(/nightly)?/cpu\b", text))


def _pinned_frameworks(file: ParsedFile, named: list[PipLine]) -> Iterator[tuple[str, Text]]:
    for name, framework in file.rules.frameworks.items():
        conda = file.conda_line(framework.conda)
        pins = [(line.pinned, line.text.origin) for line in named if line.name == framework.distribution]
        for version, origin in pins or ([(version_or_none(conda.pinned or ""), conda.origin)] if conda else []):
            if version and len(version.release) > 1:
                yield name, Text(series(version.base_version), origin)


def _frameworks(file: ParsedFile, python: str) -> Iterator[tuple[str, Guess]]:
    """Yield (axis name, version) for each ML framework that an imported file pins, such as pytorch 2.5.

    Among pip's packages only torch becomes an axis. The other frameworks select CUDA through extras, as in jax[cuda12],
    so they stay pip lines.
    """
    named = file.pip_for(python)
    for name, version in _pinned_frameworks(file, named):
        if name == "pytorch" or all(line.name != file.rules.frameworks[name].distribution for line in named):
            yield name, Guess(version, "as the file says", is_stated=True)
