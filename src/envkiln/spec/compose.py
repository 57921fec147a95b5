"""Collects the blocks of keys that apply to one cell: the matrix's, its features', and matching `when` branches.

Such a block is called a "part". merge.py merges a cell's parts into its spec.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from envkiln.base.errors import ErrorCollector, InputError, OverLimit, suggest
from envkiln.base.platforms import PLATFORMS
from envkiln.base.versions import series
from envkiln.model.editions import DebianRelease, editions, newest_edition
from envkiln.spec.features import Features, Variables
from envkiln.spec.language.conditions import Matcher, matches
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, Contents
from envkiln.spec.single_values import check_single_values

DEFAULT_OS = "debian-12"
MAX_FEATURE_DEPTH = 50


@dataclass(frozen=True)
class Composition:
    axes: Variables
    features: tuple[Text, ...]
    from_features: list[Contents]
    own: list[Contents]
    everything: list[Contents]
    """All blocks of keys that apply to the cell: its features' and then its own. Later blocks override earlier ones.

    Steps that name an hpccm building block have been expanded into scripts.
    """


def compose(
    parts: Sequence[Contents],
    axes: Variables,
    edition: int,
    features: Features,
    matcher: Matcher = matches,
    inherited: Sequence[Text] = (),
) -> Composition:
    """Collect the blocks of matrix keys ("parts") that apply to a cell with these axes.

    The result has `parts`, their matching `when` branches, and the same for each feature that they use. The `inherited`
    features are already in the layers that the cell extends, so they are not loaded again.
    """
    variables = {**axes, "edition": _as_text(edition)}
    errors = ErrorCollector()
    own = [branch for part in parts for branch in _applicable(part, variables, matcher, errors)]
    system = _system_of(_os_of(own), axes["python"], axes["cuda"], axes["platform"], edition)
    used = _use_features(own, {**variables, **_origins(own), **system}, features, matcher, inherited, errors)
    from_features = [part for feature_parts in used.values() for part in feature_parts]
    if not errors:
        with errors.collect():
            _refuse(own, used)
    if errors:
        check_single_values([*from_features, *own], errors)
        errors.raise_if_any()
    return Composition(axes, tuple(used), from_features, own, _without_blocks([*from_features, *own], axes, edition))


_as_text = cache(str)
"""A cached `str`, which returns the same string object each time for the same edition number.

`Features` caches loaded features by the `id` of their variables' values, so a new string would miss that cache.
"""


def _without_blocks(parts: list[Contents], axes: Variables, edition: int) -> list[Contents]:
    if not any(step.block for part in parts for step in part.run):
        return parts
    # hpccm takes long to import.
    from envkiln.spec.blocks import with_blocks_expanded

    distro = _release(_os_of(parts), edition).like
    return [with_blocks_expanded(part, PLATFORMS[axes["platform"]], distro) for part in parts]


def _origins(own: Sequence[Contents]) -> Variables:
    """Return the variable `frameworks_from` (base, pypi or conda), which features can test in conditions."""
    on_base = next((part.base_python for part in reversed(own) if part.base_python is not None), False)
    return {"frameworks_from": "base" if on_base else "pypi" if any(part.from_pypi for part in own) else "conda"}


def _os_of(parts: Sequence[Contents]) -> str:
    return next((part.os for part in reversed(parts) if part.os), DEFAULT_OS)


def _release(os: str, edition: int) -> DebianRelease:
    """Return an edition's data for an operating system, or the newest edition's if this edition lacks the system.

    Solving such a cell fails later. But the cell must still load, so that `lock --upgrade` can move it to a new
    edition.
    """
    return editions()[edition].debian.get(os) or editions()[newest_edition()].debian[os]


@cache
def _system_of(os: str, python: str, cuda: str, platform: str, edition: int) -> Variables:
    """Return the variables about the operating system and compiler that features can use.

    `newest_gcc` is the newest GCC that the cell's nvcc accepts. `usual_gcc` is the newest GCC in the distribution that
    is no newer than that.
    """
    rules = editions()[edition]
    newest, offered = int(rules.hardware["toolkits"].get(cuda, {}).get("gcc", 99)), _release(os, edition).gcc
    usual = next((gcc for gcc in offered if gcc <= newest), min(offered))
    target = "sbsa" if PLATFORMS[platform].machine == "aarch64" else PLATFORMS[platform].machine
    return {
        "os": str(os),
        "python_series": series(python),
        "newest_gcc": str(newest),
        "usual_gcc": str(usual),
        "cuda_target": f"{target}-linux",
    }


def _refuse(own: Sequence[Contents], used: Mapping[Text, Sequence[Contents]]) -> None:
    for name, parts in ((None, own), *used.items()):
        for refusal in filter(None, (part.refuse for part in parts)):
            cause = f"the feature '{name}' {refusal.why}" if name else refusal.why
            raise InputError(cause, hint=refusal.hint, origin=(name or refusal.why).origin)
    wanted = {part.entrypoint: name for name, parts in used.items() for part in parts if part.entrypoint}
    if len(wanted) > 1 and all(part.entrypoint is None for part in own):
        first, second, *_ = wanted.values()
        hint = "put them in separate environments, or set `entrypoint` yourself"
        raise InputError(
            f"the features '{first}' and '{second}' both set the entrypoint", hint=hint, origin=second.origin
        )


def _use_features(
    own: list[Contents],
    axes: Variables,
    features: Features,
    matcher: Matcher,
    inherited: Sequence[Text],
    errors: ErrorCollector,
) -> dict[Text, list[Contents]]:
    """Load each feature that the cell uses, and return its blocks of keys that apply to the cell, by feature name.

    A feature comes after the features that it includes.
    """
    chosen: dict[Text, dict[str, Any]] = {}
    for name, options in _uses(own):
        if options and name in inherited:
            cause = f"the feature '{name}' is already built into the parent image, so its options can't be set"
            errors.add(InputError(cause, hint="remove them, or extend that cell's lock file", origin=name.origin))
        chosen.setdefault(name, {}).update(options)
    used: dict[Text, list[Contents]] = {name: [] for name in inherited}
    started = set(inherited)

    def use(name: Text, options: Variables, depth: int = 1) -> None:
        if name not in started:
            if depth > MAX_FEATURE_DEPTH:
                cause = f"with '{name}', features include each other more than {MAX_FEATURE_DEPTH} deep"
                raise OverLimit(cause, hint="list them directly under `features`", origin=name.origin)
            started.add(name)
            parts: list[Contents] = []
            with errors.collect():
                feature, variables = features.load(name, {**options, **chosen.get(name, {})}, axes, errors)
                parts += _applicable(feature, variables, matcher, errors)
            for needed, needed_options in _uses(parts):
                use(needed, needed_options, depth + 1)
            used[name] = parts

    for name in chosen:
        use(name, {})
    return used


def _uses(parts: Iterable[Contents]) -> Iterator[tuple[Text, Any]]:
    return (use for part in parts for feature in part.features for use in feature.items())


def _applicable(part: Contents, variables: Variables, matcher: Matcher, errors: ErrorCollector) -> Iterator[Contents]:
    yield part
    for branch in part.when:
        try:
            applies = _matches(branch.if_, variables, matcher) and not (
                branch.unless and _matches(branch.unless, variables, matcher)
            )
        except InputError as error:
            errors.add(error)
            continue
        if applies:
            yield from _applicable(branch, variables, matcher, errors)


def _matches(condition: Mapping[Text, tuple[Text, ...]], variables: Variables, matcher: Matcher) -> bool:
    for name in condition:
        if name not in variables:
            raise InputError(f"unknown variable '{name}'", hint=suggest(name, variables), origin=name.origin)
    return all(
        any(matcher(str(variables[name] or ABSENT), pattern) for pattern in patterns)
        for name, patterns in condition.items()
    )
