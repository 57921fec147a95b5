"""Wheels that are builds of one thing, such as onnxruntime and onnxruntime-gpu, of which an image can have only one."""

import itertools
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from envkiln.cuda.packages import is_cuda_package, named_cuda_major
from envkiln.lock.environment.search import EnvironmentSearch
from envkiln.lock.pip.wheels import modules_of

_STRAYS = {"test", "tests", "testing", "doc", "docs", "example", "examples", "benchmarks", "setup", "scripts", "utils"}


class Clash(NamedTuple):
    winner: str
    module: str


def clashes_in(search: EnvironmentSearch) -> dict[str, Clash]:
    """By the wheel that gives way. Builds of one thing start with the same word, and neither needs the other."""
    wheels = {name: chosen for name, chosen in search.installed.items() if chosen.candidate.is_wheel}
    families = defaultdict(list)
    for name in wheels:
        if not is_cuda_package(name):
            families[name.partition("-")[0]].append(name)
    pairs = [
        (better, worse)
        for family in families.values()
        for better, worse in itertools.combinations(
            sorted(family, key=lambda name: _merit(name, search), reverse=True), 2
        )
        if better not in wheels[worse].needs and worse not in wheels[better].needs
    ]
    names = sorted(set(itertools.chain(*pairs)))
    with ThreadPoolExecutor(8) as pool:
        modules = dict(
            zip(names, pool.map(lambda name: modules_of(wheels[name].candidate, search.pip.files), names), strict=True)
        )
    clashes: dict[str, Clash] = {}
    for better, worse in pairs:
        own = modules[worse] - _STRAYS
        if own and own <= modules[better] and better not in clashes:
            clashes.setdefault(worse, Clash(better, min(own)))
    return clashes


def _merit(name: str, search: EnvironmentSearch) -> tuple[bool, ...]:
    """An image has no display, so a headless build is the one that imports."""
    words = set(name.split("-"))
    is_for_gpus = bool(named_cuda_major(name) or words & {"gpu", "cuda"})
    fits = is_for_gpus if search.cell.cuda else not is_for_gpus
    return (
        fits,
        ("cpu" in words) != bool(search.cell.cuda),
        "contrib" in words,
        "headless" in words,
        name in search.requested,
    )
