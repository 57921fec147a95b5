"""Reads the smoke-test scripts ("calls") that `envkiln test` runs: its own in calls/, and the user's in calls.yaml."""

from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import Field

from envkiln.base.errors import InputError
from envkiln.spec.language.document import Table, Text, read_document
from envkiln.spec.language.fields import Line, Section, Variable, Words, validated
from envkiln.spec.language.requirements import named_requirement
from envkiln.spec.needs import RequirementLines, is_within

_SHIPPED = Path(__file__).parent / "calls"
_LARGEST_SCRIPT = 100_000
"""The size limit for a script, in bytes. A script is passed as one argument, which Linux limits to 128 KiB."""


class RealCall(Section):
    """A Python script that does a package's main job on tiny data."""

    when: RequirementLines = ()
    """The packages, as requirement lines, of which the image must have at least one for this script to run.

    The default is the entry's name.
    """
    companions: RequirementLines = Field((), alias="with")
    """Further packages, as requirement lines, all of which the image must have for this script to run."""
    does: Line
    script: Words
    env: dict[Variable, Words] = Field({})


@cache
def shipped_calls() -> Mapping[str, RealCall]:
    calls: dict[str, RealCall] = {}
    for path in sorted(_SHIPPED.glob("*.yaml")):
        for name, entry in read_document(path).items():
            if name in calls:
                raise InputError(f"a second call is named '{name}'", hint="give it another name", origin=name.origin)
            calls[str(name)] = _call(name, entry)
    return calls


def calls_beside(matrix: Path) -> Mapping[str, RealCall]:
    """Return envkiln's own smoke-test scripts, merged with the user's from calls.yaml beside the matrix.

    A user's entry replaces envkiln's entry of the same name, and an empty entry removes it.
    """
    if not (path := matrix.with_name("calls.yaml")).exists():
        return shipped_calls()
    own = {str(name): _call(name, entry) if entry else None for name, entry in read_document(path).items()}
    return {name: call for name, call in {**shipped_calls(), **own}.items() if call}


def calls_that_apply(
    versions: Mapping[str, str], tried: Collection[str] | None = None, calls: Mapping[str, RealCall] | None = None
) -> dict[str, RealCall]:
    """Return the smoke-test scripts to run in an image that has these distribution versions, by name.

    If `tried` is given, only those distributions get a script. `calls` defaults to envkiln's own scripts.
    """
    installed = {str(canonicalize_name(name)): version for name, version in versions.items()}
    names = installed.keys() if tried is None else installed.keys() & set(map(canonicalize_name, tried))
    selecting = {name: installed[name] for name in names}
    return {
        name: call
        for name, call in (shipped_calls() if calls is None else calls).items()
        if any(_is_met(line, selecting) for line in call.when)
        and all(_is_met(line, installed) for line in call.companions)
    }


def _is_met(line: str, versions: Mapping[str, str]) -> bool:
    requirement = _parsed(line)
    version = versions.get(canonicalize_name(requirement.name))
    return version is not None and is_within(version, requirement)


def _call(name: Text, entry: object) -> RealCall:
    if not isinstance(entry, Table):
        raise InputError(f"'{name}' takes a mapping", hint="give it `does` and `script`", origin=name.origin)
    if len((call := validated(RealCall, entry)).script.encode()) > _LARGEST_SCRIPT:
        hint = "put the code into the image with `files`, and import it in the script"
        raise InputError(f"the script of '{name}' is over {_LARGEST_SCRIPT:,} bytes", hint=hint, origin=name.origin)
    if call.when:
        return call
    try:
        return call.model_copy(update={"when": (named_requirement(name),)})
    except InputError:
        hint = "name the package that selects this call, as `when: NAME`"
        raise InputError(f"'{name}' is not a package's name", hint=hint, origin=name.origin) from None


_parsed = cache(Requirement)
