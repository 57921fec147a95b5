"""Converts Poetry's version constraints, such as ^1.2 or `~1.4

2.*`, to standard specifiers and markers.
"""

import re

from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet
from packaging.version import Version

from envkiln.base.errors import InputError
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.language.document import Text
from envkiln.spec.language.requirements import version_or_none

_PART = re.compile(r"(\^|~=|~|===|==?|!=|<>|[<>]=?|)\s*v?([\w.*+!-]+)[\s,]*")
_LOWEST, _HIGHEST = Version("0"), Version("9999!0")


def alternatives(constraint: Text, *, of_python: bool = False) -> list[list[str]]:
    """Split a Poetry constraint at `||` into lists of standard specifiers. A version must satisfy all of one list."""
    found = []
    try:
        for alternative in re.split(r"\s*\|\|?\s*", constraint):
            if _PART.sub("", alternative):
                raise InvalidSpecifier
            parts = (_specifiers(operator, version, of_python) for operator, version in _PART.findall(alternative))
            found.append([str(Specifier(specifier)) for part in parts for specifier in part])
    except ValueError:
        hint = "write it like ^1.2, ~1.2, 1.2.* or >=1.2,<2"
        raise InputError(
            f"{str(constraint)!r} is not a range of versions", hint=hint, origin=constraint.origin
        ) from None
    return found


def as_specifiers(constraint: Text, name: str, notes: list[Note]) -> Text:
    """Convert a Poetry constraint to standard specifiers, which have no `or`.

    Adjacent ranges are joined. If there is a gap between ranges, only the newest is used, and a note says so.
    """
    newest, *older = sorted(alternatives(constraint, of_python=name == "python"), key=_bounds, reverse=True)
    for specifiers in older:
        if _bounds(specifiers)[1] < _bounds(newest)[0]:
            notes.append(Note(constraint.origin, f"{name} allows several ranges; only {','.join(newest)} is used"))
            break
        newest = _joined(specifiers, newest)
    return Text(",".join(dict.fromkeys(newest)), constraint.origin)


def python_marker(constraint: Text) -> str:
    options = [
        " and ".join(f'python_full_version {one.operator} "{one.version}"' for one in map(Specifier, specifiers))
        for specifiers in alternatives(constraint, of_python=True)
    ]
    return " or ".join(options) if all(options) else ""


def allows(constraint: Text, version: Version) -> bool:
    return any(SpecifierSet(",".join(one)).contains(version, prereleases=True) for one in alternatives(constraint))


def _specifiers(operator: str, version: str, of_python: bool) -> list[str]:
    version = re.sub(r"(\.[xX*])+$", ".*", version)
    if version in ("*", "x", "X", "*.*"):
        return []
    operator = {"": "==", "=": "==", "<>": "!="}.get(operator, operator)
    if operator in ("==", "!="):
        is_series = of_python and re.fullmatch(r"\d+(\.\d+)?", version)
        return [f"{operator}{version}.*" if is_series else f"{operator}{version}"]
    if operator == "===":
        return [f"==={version}"]
    lowest = Version(version.removesuffix(".*"))
    if operator == "^":
        kept = next((at for at, number in enumerate(lowest.release[:3]) if number), len(lowest.release[:3]) - 1)
    elif operator == "~" or (operator == "~=" and len(lowest.release) == 1):
        kept = min(1, len(lowest.release) - 1)
    else:
        # Only `==` and `!=` may have a local version, such as +cu121.
        return [f"{operator}{lowest.public}"]
    return [f">={lowest.public}", f"<{_after(lowest, kept)}"]


def _after(version: Version, kept: int) -> Version:
    numbers = (*version.release[:kept], version.release[kept] + 1)
    return Version(f"{version.epoch}!{'.'.join(map(str, numbers))}")


def _bounds(specifiers: list[str]) -> tuple[Version, Version]:
    lows, highs = [_LOWEST], [_HIGHEST]
    for one in map(Specifier, specifiers):
        if not (version := version_or_none(one.version.removesuffix(".*"))):
            continue
        if one.operator in (">", ">=", "==", "~="):
            lows.append(Version(version.public))
        if one.operator == "~=" or (one.operator == "==" and one.version.endswith("*")):
            highs.append(_after(version, len(version.release) - (2 if one.operator == "~=" else 1)))
        elif one.operator in ("<", "<=", "=="):
            highs.append(Version(version.public))
    return max(lows), min(highs)


def _joined(lower: list[str], upper: list[str]) -> list[str]:
    """Return the specifiers for the union of two adjacent or overlapping version ranges."""

    def is_allowed(version: Version) -> bool:
        return any(SpecifierSet(",".join(one)).contains(version, prereleases=True) for one in (lower, upper))

    (low, high), (seam, other_high) = _bounds(lower), _bounds(upper)
    high = max(high, other_high)
    joined = [f"{'>=' if is_allowed(low) else '>'}{low}"] if low > _LOWEST else []
    if high < _HIGHEST:
        joined.append(f"{'<=' if is_allowed(high) else '<'}{high}")
    if seam > low and not is_allowed(seam):
        joined.append(f"!={seam}")
    return [*joined, *(one for one in (*lower, *upper) if one.startswith("!"))]
