"""Finds wheels that install the same module, such as onnxruntime and onnxruntime-gpu. An image can have only one."""

import itertools
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from envkiln.cuda.packages import is_cuda_package, named_cuda_major
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.lock.pip.wheels import WheelContents, contents_of
from envkiln.spec.language.requirements import requirement_name

_BUILD_WORDS = re.compile(r"-(gpu|cpu|cu(da)?\d*x?|nightly)\b")
_STRAYS = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "setup", "scripts", "utils"}


class Clash(NamedTuple):
    winner: str
    module: str


def clashes_in(resolver: EnvironmentResolver) -> dict[str, Clash]:
    """Find wheels that install the same module, such as onnxruntime and onnxruntime-gpu, and choose one to keep.

    The result maps each wheel to drop to the wheel that is kept. Two wheels are compared only if their names start with
    the same word and neither depends on the other.
    """
    wheels = {name: chosen for name, chosen in resolver.installed.items() if chosen.candidate.is_wheel}
    families = defaultdict(list)
    for name in wheels:
        if not is_cuda_package(name):
            families[name.partition("-")[0]].append(name)
    pairs = [
        (better, worse)
        for family in families.values()
        for better, worse in itertools.combinations(
            sorted(family, key=lambda name: _preference(name, resolver), reverse=True), 2
        )
        if better not in wheels[worse].needs and worse not in wheels[better].needs
    ]
    names = sorted(set(itertools.chain(*pairs)))
    with ThreadPoolExecutor(8) as pool:
        contents = dict(pool.map(lambda name: (name, contents_of(wheels[name].candidate, resolver.pip.files)), names))
    clashes: dict[str, Clash] = {}
    for better, worse in pairs:
        own = set(contents[worse].modules) - _STRAYS
        is_covered = own and own <= set(contents[better].modules)
        if is_covered and better not in clashes and _differ(contents[better], contents[worse]):
            clashes.setdefault(worse, Clash(better, min(own)))
    return clashes


def refuse_clashes_with_conda(resolver: EnvironmentResolver) -> None:
    """Raise `InputError` if a wheel would overwrite another build of its module from conda or the base image.

    The image would otherwise have a mixture of both builds' files.
    """
    kept = {name: one for name, one in resolver.provided.items() if name not in resolver.installed}
    for name, chosen in resolver.installed.items():
        plain = _BUILD_WORDS.sub("", name)
        module = plain.replace("-", "_")
        for had in (one for other, one in kept.items() if _BUILD_WORDS.sub("", other) == plain):
            is_rival = chosen.candidate.is_wheel and had.name not in chosen.needs and not is_cuda_package(name)
            if is_rival and module in contents_of(chosen.candidate, resolver.pip.files).modules:
                holder = "its base" if resolver.cell.spec.base_python else f"conda's {had.by}"
                cause = f"would get {module} twice: from {holder}, and from pip's {chosen.candidate}"
                hint = f"request it only from pip, or keep the other build with `pip_exclude: [{name}]`"
                at = next((line for line in resolver.wanted if requirement_name(line) == name), None)
                raise resolver.cell.error(cause, hint=hint, at=at)


def _differ(one: WheelContents, other: WheelContents) -> bool:
    """Return whether two wheels have different contents at any shared path. Identical files can safely overlap."""
    return any(other.checksums.get(path, checksum) != checksum for path, checksum in one.checksums.items())


def _preference(name: str, resolver: EnvironmentResolver) -> tuple[bool, ...]:
    """Return a sort key that prefers the build which suits the cell.

    The build for the cell's hardware comes first. Next comes a headless build, because an image has no display.
    """
    words = set(name.split("-"))
    is_for_gpus = bool(named_cuda_major(name) or words & {"gpu", "cuda"})
    fits = is_for_gpus if resolver.cell.cuda else not is_for_gpus
    return (
        fits,
        ("cpu" in words) != bool(resolver.cell.cuda),
        "headless" in words,
        "contrib" in words,
        name in resolver.requested,
    )
