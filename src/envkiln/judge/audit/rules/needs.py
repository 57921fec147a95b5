"""Finds what the image's packages need without declaring it, according to needs.yaml, and the image lacks."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envkiln.image.inventory import InstalledPackage
from envkiln.judge.audit.evidence.view import View
from envkiln.model.editions import NeededSettings, editions, newest_edition
from envkiln.model.findings import Finding, Severity
from envkiln.model.paths import START_HOOK
from envkiln.spec.needs import FROM_CONDA, Need, is_within

IDS = ("unstated-need", "unwritable-cache")


def findings(view: View) -> Iterator[Finding]:
    environments: dict[str, dict[str, InstalledPackage]] = defaultdict(dict)
    for package in view.packages:
        environments[package.folder.partition("/lib/python")[0]][str(canonicalize_name(package.name))] = package
    told: dict[str, Finding] = {}
    for packages in environments.values():
        versions = {name: package.version for name, package in packages.items()}
        found = [(packages[name], need) for name, need in view.needs.of(versions)]
        for package, need in (one for one in found if view.is_for_gpus or not one[1].only_for_gpus):
            if _has_another_back_end(view, need):
                continue
            lacking = (*_supplies(view, package, need), *_settings(view, package, need))
            for key, finding in (*_limits(view, package, need, packages), *lacking):
                if key not in told or finding.severity == "error":
                    told[key] = finding
        yield from _caches(view, [(package, need) for package, need in found if need.caches])
    yield from told.values()


def _limits(
    view: View, package: InstalledPackage, need: Need, beside: dict[str, InstalledPackage]
) -> Iterator[tuple[str, Finding]]:
    for limit in map(Requirement, need.limits):
        other = beside.get(canonicalize_name(limit.name))
        if other and is_within(other.version, Requirement("any>=0")) and not is_within(other.version, limit):
            problem = f"{package} needs {limit}, and {other} is installed: {need.why}"
            fix = view.fix(f"{'pip' if view.is_pips(other) else 'conda'}: ['{limit}']", f"install {limit}")
            yield f"{other.record_path} {package.name}", _finding(package, need, problem, fix)


def _supplies(view: View, package: InstalledPackage, need: Need) -> Iterator[tuple[str, Finding]]:
    """Yield a finding for each library or program of `need` that the image lacks.

    conda and Debian packages declare their own dependencies, so they are checked only for needs that apply to one entry
    of `uses`. Libraries that a binary links to are left to rules/linking.py.
    """
    if not (need.use or view.is_pips(package)):
        return
    missing = {name: supplier for name, supplier in need.opens.items() if not _can_open(view, name)}
    missing |= {name: supplier for name, supplier in need.programs.items() if not _has_program(view, name)}
    for name, supplier in missing.items():
        line = (
            f"conda: [{supplier.removeprefix(FROM_CONDA)}]" if supplier.startswith(FROM_CONDA) else f"apt: [{supplier}]"
        )
        problem = f"{package} needs {name}, which is not in the image: {need.why}"
        yield name, _finding(package, need, problem, view.fix(line, f"install {name}"))


def _has_another_back_end(view: View, need: Need) -> bool:
    """Return whether the image sets a variable differently than `need` expects, and so selects another back end."""
    choices = ((name, value) for name, value in need.variables.items() if name not in _setting_rules().lists)
    return any(
        view.env.get(other, value) != value for name, value in choices for other in _setting_rules().group_of(name)
    )


def _settings(view: View, package: InstalledPackage, need: Need) -> Iterator[tuple[str, Finding]]:
    """Yield a warning for each variable or file that a wheel needs and the image lacks.

    It is not an error, because an ML platform may set the variable or mount the file.
    """
    if not view.is_pips(package):
        return
    lacking = {}
    for name, value in need.variables.items():
        present = view.env.get(name, "")
        if separator := _setting_rules().lists.get(name):
            if not {value, "all"} & set(present.split(separator)):
                whole = separator.join(filter(None, [present, value]))
                lacking[name] = f"{value} in {name}", f"env: {{{name}: '{whole}'}}", f"set {name} to {whole}"
        elif not any(map(view.env.get, _setting_rules().group_of(name))):
            lacking[name] = f"{name}={value}", f"env: {{{name}: '{value}'}}", "set it"
    for path, text in need.files.items():
        if not view.tree.file(path):
            lacking[path] = path, f"files: {{{path}: {{text: {json.dumps(text)}}}}}", "write that file"
    for key, (thing, line, elsewhere) in lacking.items():
        problem = f"{package} needs {thing}, which the image lacks: {need.why}"
        yield key, replace(_finding(package, need, problem, view.fix(line, elsewhere)), severity="warning")


def _setting_rules() -> NeededSettings:
    rules = editions()[newest_edition()].needed_settings
    assert rules
    return rules


def _can_open(view: View, name: str) -> bool:
    """Return whether `dlopen` can find the library. conda's programs also search their own prefix."""
    copies = view.by_name.get(name, ())
    return any(map(view.is_conda, copies)) or any(
        map(view.tree.file, view.loader.candidates(name, view.loader.library_path))
    )


def _has_program(view: View, name: str) -> bool:
    others = {"g++": [view.env.get("CXX", "c++")], "nvcc": [f"{view.env.get('CUDA_HOME', '/usr/local/cuda')}/bin/nvcc"]}
    return any(map(view.on_path, [name, *others.get(name, ())]))


def _finding(package: InstalledPackage, need: Need, problem: str, fix: str) -> Finding:
    severity: Severity = "warning" if need.optional or need.use else "error"
    return Finding("unstated-need", severity, package.record_path, problem, fix, use=str(need.use or ""))


def _caches(view: View, found: list[tuple[InstalledPackage, Need]]) -> Iterator[Finding]:
    def is_set(name: str, usual: str) -> bool:
        return name in view.env or (usual.startswith(".cache/") and "XDG_CACHE_HOME" in view.env)

    lacking = [
        (package, need, name)
        for package, need in found
        for name, usual in need.caches.items()
        if package.manager == "pip"
        and not (is_set(name, usual) or view.tree.file(f"{package.folder}/{START_HOOK}.pth"))
    ]
    if needed := [one for one in lacking if not one[1].optional]:
        effects = "; ".join(dict.fromkeys(f"{package.name} {need.why}" for package, need, _ in needed))
        problem = f"for a uid with no home that it can write to, {effects}"
        variables = ", ".join(f"{name}: /tmp/{name.lower()}" for _, _, name in needed)
        fix = f"give each a folder (in a matrix: `env: {{{variables}}}`)"
        fix = "run `envkiln lock --upgrade`; edition 2 gives any uid its own caches" if view.is_ours else fix
        yield Finding("unwritable-cache", "warning", needed[0][0].record_path, problem, fix, use="any-uid")
