"""Parses uv's explanation of a conflict. uv gives it only in English, and no other module reads that text."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from envkiln.lock.pip.candidate import BY_ADDRESS
from envkiln.lock.pip.fit import CELL_CUDA

_NAME = r"\w(?:[\w.-]*\w)?"
_BOUND = r"[<>=!~]=?=?\d(?:[\w.*+!]*[\w*])?"
_RANGE = rf"{_BOUND}(?:,{_BOUND})*"
_EXTRAS_AND_MARKERS = re.compile(r"\[[^\]]*\]|\{[^}]*\}")
_DEPENDENCY = re.compile(
    rf"(?:you require|(\S+) depends? on) (?:one of: )?({_NAME})((?:{_RANGE})?(?: \2{_RANGE}(?! \w+s? on))*)"
)
_MISSING = re.compile(
    rf"(?:no versions? of|only(?: the following versions of)?) ({_NAME})(?:==([^\s,]+))?|({_NAME}) was not found"
)
_LONGEST_SHOWN = 700


class ConflictingDependency(NamedTuple):
    dependent: str
    """The package that has the dependency, such as `torch==2.5.1`. It is empty for a top-level requirement."""
    project: str
    ranges: tuple[SpecifierSet, ...]
    """The acceptable version ranges. A version needs to be in only one of them."""


@dataclass(frozen=True)
class PipExplanation:
    text: str
    """The explanation to show to the user. Code must use the other fields instead of parsing this one."""
    projects: frozenset[str]
    """Every project that takes part in the conflict."""
    requested: frozenset[str]
    """The conflicting projects that are top-level requirements, which uv introduces with "you require"."""
    dependencies: tuple[ConflictingDependency, ...] = ()
    missing: tuple[tuple[str, str], ...] = ()
    """The projects for which the index had no suitable version, each with the version if an exact one was requested."""
    lowest_python: str | None = None
    """The Python series that a package needs, if the cell's is too old."""
    needed_by_address: str | None = None
    """A project that a package requires by URL. envkiln never follows such a URL."""

    @property
    def cudas(self) -> set[str]:
        """Return the CUDA versions, or just major versions, that the conflicting packages are built for."""
        ranges = (
            one for dependency in self.dependencies if dependency.project == CELL_CUDA for one in dependency.ranges
        )
        bounds = (bound.version for one in ranges for bound in one if bound.operator in (">=", "=="))
        return {version.removesuffix(".*").removesuffix(".dev0") for version in bounds} - {"0"}


def explanation_in(output: str, offered: Collection[str]) -> PipExplanation | None:
    """Parse a conflict from uv's output, or return None if uv failed for another reason.

    `offered` lists every project that uv knows of, so that project names can be told apart from English words.
    """
    if not (reasons := output.partition("No solution found")[2].partition("\n")[2].partition("hint:")[0]):
        return None
    text = " ".join(re.sub(r"^\s*cause:", "", reasons, flags=re.MULTILINE).split())
    bare = _EXTRAS_AND_MARKERS.sub("", text)

    def projects_in(words: str) -> frozenset[str]:
        return frozenset(name for name in re.findall(_NAME, words) if name in offered)

    dependencies = (
        ConflictingDependency(dependent, project, _specifiers(ranges))
        for dependent, project, ranges in _DEPENDENCY.findall(bare)
    )
    missing = ((project or absent, version) for project, version, absent in _MISSING.findall(bare))
    return PipExplanation(
        text=_for_the_user(text),
        projects=projects_in(bare),
        requested=projects_in(" ".join(re.findall(r"you require (.*?)(?:, we can|$)", bare))),
        dependencies=tuple(one for one in dependencies if one.project in offered),
        missing=tuple(dict.fromkeys(one for one in missing if one[0] in offered)),
        lowest_python=next(iter(re.findall(r"Python>=(3\.\d+)", bare)), None),
        needed_by_address=next(iter(re.findall(rf"({_NAME})=={re.escape(BY_ADDRESS)}", bare)), None),
    )


def _specifiers(ranges: str) -> tuple[SpecifierSet, ...]:
    """Parse uv's version ranges. Local suffixes, as in <1.0+cu124, are dropped because PEP 440 forbids them there."""
    public = re.sub(r"([<>]=?[\w.!]+)\+[\w.]+", r"\1", ranges)
    return tuple(map(SpecifierSet, re.findall(_RANGE, public) or [""]))


def _for_the_user(text: str) -> str:
    """Replace envkiln's made-up projects and versions in uv's explanation with plain words, and shorten a long text."""

    def built_for(found: re.Match[str]) -> str:
        return f"{'is' if found[1] else 'are'} for {f'CUDA {found[2]}' if found[2] != '0' else 'the CPU'}"

    cuda = rf"{CELL_CUDA}(?:\{{[^}}]*\}})?"
    lacking = rf"(?:there (?:is|are) no versions? of|only) {cuda}\S*(?: (?:is|are) available)?"
    text = re.sub(lacking, "the cell's CUDA is another", text)
    text = re.sub(rf"depend(s?) on {cuda}[>=]=(\d+(?:\.\d+)?)(?:,<\d+|\.\*|\.dev0)*", built_for, text)
    text = text.replace(CELL_CUDA, "CUDA").replace(f"=={BY_ADDRESS}", " by its address")
    if len(text) <= _LONGEST_SHOWN:
        return text
    half = _LONGEST_SHOWN // 2
    return f"{text[:half].rpartition(' ')[0]} … {text[-half:].partition(' ')[2]} (-v shows it all)"
