"""Finds the two installed packages that an error shows to be incompatible."""

import builtins
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envkiln.judge.testing.distribution import Distributions, InstalledDistribution
from envkiln.judge.testing.failure import Raised, exceptions_in, shortened
from envkiln.spec.language.requirements import version_or_none

_VERSION = r"\d+(?:\.\d+)*(?:(?:a|b|rc|\.dev|\.post)\d+)?"
_BOUND = rf"(?:[<>]=?|[=!~]=) ?{_VERSION}"
_NAME = r"\b(?P<name>[A-Za-z][\w.-]{0,60})"
_STATED = (
    (rf"{_NAME}(?:\[[\w,]+\])?[`'\"]?(?: version)? ?(?P<bounds>{_BOUND}(?:(?:, ?| and ){_BOUND})*)", "{bounds}"),
    (rf"{_NAME}(?: version)? v?(?P<version>{_VERSION}) or (?:less|lower|older|earlier)", "<={version}"),
    (rf"{_NAME}(?: version)? v?(?P<version>{_VERSION}) or (?:greater|higher|newer|later|above)", ">={version}"),
    (rf"version '(?P<version>{_VERSION})' or newer of '{_NAME}'", ">={version}"),
    (rf"{_NAME} to at least v?(?P<version>{_VERSION})", ">={version}"),
    (rf"at least {_NAME}(?: version)? v?(?P<version>{_VERSION})", ">={version}"),
)
"""Patterns for how error messages state a required version, each with the version bound that it means."""
_LOST_FROM_MODULE = re.compile(
    r"cannot import name '\w+' from '([\w.]+)'|module '([\w.]+)' has no attribute|No module named '(\w+\.[\w.]+)'"
)
_LOST_FROM_DEFINITION = re.compile(
    r"TypeError: (?:(\w+)\.\w+|(\w+))\(\) (?:got an unexpected keyword|got multiple values|missing \d+ req|takes )"
    r"|AttributeError: (?:type object )?'(\w+)' (?:object )?has no attribute"
)
_SIGNS_OF_A_PROVIDER = {
    "numpy": r"_ARRAY_API|multiarray failed to import|numpy\.\w+ size changed|`np\.\w+` was removed"
    r"|compiled (against API version|using NumPy)",
    "protobuf": r"Descriptors cannot|Protobuf Gencode",
    "torch": r"undefined symbol: (_Z\w{0,4}(3c10|2at|5torch|6caffe2)|(aoti_)?torch_)"
    r"|operator \w+::\w+ does not exist",
    "tensorflow": r"undefined symbol: _Z\w{0,4}(10tensorflow|3tsl)",
}
"""Patterns for errors about a binary interface, by the package that provides it. The errors don't name that package."""
_LIBRARY = re.compile(r"(/\S+\.so[\d.]*): undefined symbol")
_OF_THE_SURROUNDINGS = re.compile(
    r"No module named '\w+'|\[Errno \d+\]|cannot open shared object|Connection\w*Error|Timeout|MemoryError"
)


class Misfit(NamedTuple):
    user: InstalledDistribution
    provider: InstalledDistribution
    """The package whose installed version is not the one that the failing package (`user`) expects."""
    stated: SpecifierSet | None = None
    """The provider's versions that the error asks for, if it names any."""


def misfit_in(output: str, installed: Distributions) -> Misfit | None:
    """Return the two packages that the error in `output` proves to be incompatible, or None."""
    for raised in exceptions_in(output):
        callers = _callers(raised, installed)
        for provider, stated in _providers(raised, callers, installed):
            if user := next((one for one in callers if one is not provider), None):
                return Misfit(user, provider, stated)
    return None


def suspects_in(output: str, installed: Distributions) -> Misfit | None:
    """Guess which two packages are incompatible, for an unrecognised error.

    Use an earlier warning about versions, or else the last two packages in the traceback.
    """
    chain = exceptions_in(output)
    callers = _callers(chain[-1], installed)
    warnings = "\n".join(line for line in shortened(output).splitlines() if not line.startswith(" "))
    for provider, stated in _unmet_bounds(warnings, installed):
        if user := next((one for one in callers if one is not provider), None):
            return Misfit(user, provider, stated)
    if len(callers) < 2 or any(_OF_THE_SURROUNDINGS.search(raised.error) for raised in chain):
        return None
    return Misfit(callers[1], callers[0])


def stated_bounds(error: str) -> Iterator[tuple[str, SpecifierSet]]:
    """Yield each (name, version bound) that an error message states, as in "needs NumPy 2.3 or less".

    The text is matched loosely, so a name may turn out not to be a package.
    """
    for pattern, meaning in _STATED:
        for found in re.finditer(pattern, error):
            bounds = meaning.format_map(found.groupdict()).replace(" and ", ",")
            if bounds.startswith("<=") and "version" in found.groupdict():
                # "NumPy 2.3 or less" includes 2.3.5.
                *first, last = re.findall(r"\d+", found["version"])
                bounds = "<" + ".".join([*first, str(int(last) + 1)])
            try:
                specifiers = SpecifierSet(bounds)
            except InvalidSpecifier:
                continue
            name = canonicalize_name(found["name"])
            yield "torch" if name == "pytorch" else name, specifiers


def _callers(raised: Raised, installed: Distributions) -> list[InstalledDistribution]:
    """Return the packages of a traceback, the innermost first. A library that fails to load is the innermost."""
    files = [*raised.files, *_LIBRARY.findall(raised.error)]
    owners = (installed.owner_of_file(posixpath.normpath(path)) for path in reversed(files))
    return list(dict.fromkeys(filter(None, owners)))


def _unmet_bounds(text: str, installed: Distributions) -> Iterator[tuple[InstalledDistribution, SpecifierSet]]:
    for name, bounds in stated_bounds(text):
        provider = installed.by_name.get(name) or installed.owner_of_module(name.replace("-", "_"))
        version = provider and version_or_none(provider.version)
        if provider and version and not bounds.contains(version, prereleases=True):
            yield provider, bounds


def _providers(
    raised: Raised, callers: Sequence[InstalledDistribution], installed: Distributions
) -> Iterator[tuple[InstalledDistribution, SpecifierSet | None]]:
    yield from _unmet_bounds(raised.error, installed)
    for module, sign in _SIGNS_OF_A_PROVIDER.items():
        if re.search(sign, raised.error) and (
            provider := installed.by_name.get(module) or installed.owner_of_module(module)
        ):
            yield provider, None
    if found := _LOST_FROM_MODULE.search(raised.error):
        provider = installed.owner_of_module(next(filter(None, found.groups())))
        # If a package fails to import one of its own names, no second package is at fault, unless its `__getattr__`
        # raised the error.
        is_its_own = callers and callers[0] is provider and not found[2]
        if provider and not is_its_own:
            yield provider, None
    if callers and (found := _LOST_FROM_DEFINITION.search(raised.error)):
        name = next(filter(None, found.groups()))
        yield from ((provider, None) for provider in _definers(name, callers, installed))


def _definers(
    name: str, callers: Sequence[InstalledDistribution], installed: Distributions
) -> Iterator[InstalledDistribution]:
    """Yield the package that defines the function or class `name`, unless that is the package that raised the error.

    `callers` are the traceback's packages, innermost first. A call with wrong arguments fails before it enters the
    called package, so also search the innermost caller's requirements.
    """
    if name.startswith("__") or name == "NoneType" or name in dir(builtins):
        return
    definition = re.compile(rb"^(?:class|def) %b\b" % name.encode(), re.MULTILINE)
    required = (installed.by_name.get(one.name) for one in callers[0].requirements)
    for candidate in dict.fromkeys(filter(None, [callers[0], *callers, *required])):
        if any(name.encode() in source and definition.search(source) for source in installed.sources_of(candidate)):
            if candidate is not callers[0]:
                yield candidate
            return
