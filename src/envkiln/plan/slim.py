"""Turns the plan of an ordinary image into that of a slim one."""

import re
from collections.abc import Callable
from dataclasses import fields, replace
from itertools import takewhile
from typing import Any

from envkiln.base.globs import is_among
from envkiln.model.lock import CondaPackage, Lock, Package
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import (
    BaseLayer,
    InstalledDebs,
    PackageLayer,
    Recipe,
    RunStep,
    Stack,
    StreamedPackageLayer,
)
from envkiln.plan.slim_choice import SlimChoice, slim_choice
from envkiln.plan.slim_recipes import SlimDebs, SlimPackageLayer, Trimming
from envkiln.spec.cell import Cell

_CALLED = re.compile(
    r"(?:^|[;&|(`{])\s*(?:(?:then|else|do|if|!|sudo|env|exec|time|xargs|\w+=\S*)\s+)*(?:/\S*/)?([\w-]+)(?=\s|$)",
    re.MULTILINE,
)
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|(?<!\S)#.*|\\\n""")


def slimmed(cell: Cell, lock: Lock, stack: Stack) -> Stack:
    """Return a cell's recipes with trimmed Debian and package layers if the cell is `slim`, and otherwise unchanged.

    Recipes that run on top of those layers, such as steps, are changed to use the trimmed ones.
    """
    _require_own_layers(cell)
    if not cell.spec.slim:
        return stack
    if not (choice := slim_choice(cell, lock)):
        raise cell.error(
            f"is `slim`, which its lock's edition {lock.edition} doesn't support", hint="run `envkiln lock --upgrade`"
        )
    _require_programs_of_steps(choice)
    return _SlimPlanner(choice).stack(stack)


def _require_own_layers(cell: Cell) -> None:
    if not (cell.extends and cell.inherits_layers):
        return
    named, packages_only = cell.extends.named, "name its lock file in `extends`, which inherits only its packages"
    if getattr(cell.extends.record, "slim", None):
        hint = f"{packages_only}, or extend a cell that is not slim"
        raise cell.error(
            f"builds on the layers of {named}, which is slim and so can't be built on", hint=hint, at=named
        )
    if cell.spec.slim:
        hint = f"write `slim: false`; or {packages_only}, and write `conda_cli: false`"
        raise cell.error(f"is `slim`, but can't remove files from the layers of {named}", hint=hint, at=named)


def _require_programs_of_steps(choice: SlimChoice) -> None:
    """Raise an error if a `run` step calls a program that `slim` removes.

    The step would fail anyway, but only late in the build, and silently if it has `|| true`.
    """
    cell = choice.cell
    for step in cell.spec.run:
        for program in _CALLED.findall(_QUOTED_OR_COMMENT.sub(" ", step.script)):
            if (package := choice.rules.step_programs.get(program)) in choice.debian:
                hint = f"list the Debian packages under `apt` instead, or keep the program with `apt: [{package}]`"
            elif program == "conda" and not (cell.spec.conda_cli or cell.spec.base or "conda" in choice.lock.names):
                hint = "list the packages under `conda` instead, or keep the program with `conda_cli: true`"
            else:
                continue
            raise cell.error(f"has a step that calls {program}, which `slim` leaves out", hint=hint, at=step.script)


class _Rewriter:
    """A helper that replaces recipes wherever other recipes refer to them. Each replacement is computed once."""

    def __init__(self, change: Callable[[Recipe], Stack]) -> None:
        self._change = change
        self._done: dict[Recipe, Stack] = {}

    def stack(self, stack: Stack) -> Stack:
        for recipe in stack:
            if recipe not in self._done:
                self._done[recipe] = self._change(recipe)
        return tuple(new for recipe in stack for new in self._done[recipe])

    def within(self, recipe: Recipe, for_parts: "_Rewriter") -> Recipe:
        """Return `recipe` with the recipes that it refers to replaced.

        This rewriter replaces those in tuples, such as `below`. `for_parts` handles the fields that are one recipe.
        """
        changed: dict[str, Any] = {}
        for field in fields(recipe):
            if isinstance(old := getattr(recipe, field.name), Recipe):
                (changed[field.name],) = for_parts.stack((old,))
            elif isinstance(old, tuple) and old and isinstance(old[0], Recipe):
                changed[field.name] = self.stack(old)
        is_same = all(new == getattr(recipe, name) for name, new in changed.items())
        return recipe if is_same else replace(recipe, **changed)


class _SlimPlanner(_Rewriter):
    def __init__(self, choice: SlimChoice) -> None:
        super().__init__(self._slim)
        self._choice = choice
        self._for_sources = _Rewriter(self._whole)

    def _slim(self, recipe: Recipe) -> Stack:
        if isinstance(recipe, InstalledDebs):
            return (self._debian(recipe) if recipe.ships else recipe,)
        if isinstance(recipe, StreamedPackageLayer):
            return self._packages(recipe)
        # A recipe with `below` must see the final, slim image. Other recipes, such as sources, use full packages.
        if not hasattr(recipe, "below"):
            return self._for_sources.stack((recipe,))
        recipe = self.within(recipe, self._for_sources)
        return (self._with_pip(recipe) if isinstance(recipe, RunStep) else recipe,)

    def _whole(self, recipe: Recipe) -> Stack:
        """Return `recipe` changed to use untrimmed packages, which compiling a source needs.

        Those packages are only unpacked for the build, and are not put in the image.
        """
        if isinstance(recipe, StreamedPackageLayer):
            python = recipe.python and replace(recipe.python, compiler=None)
            return (PackageLayer(recipe.label, recipe.edition, recipe.packages, python, recipe.prefix, ships=False),)
        return (self._for_sources.within(recipe, self._for_sources),)

    def _debian(self, whole: InstalledDebs) -> SlimDebs:
        gone = self._choice.debian
        return SlimDebs(
            whole.label,
            whole.edition,
            tuple(deb for deb in whole.debs if deb.name not in gone),
            below=(*whole.below, whole),
            gone=tuple(sorted(gone)),
            files=self._choice.files(gone),
        )

    def _packages(self, whole: StreamedPackageLayer) -> Stack:
        is_the_cells = whole.prefix == self._choice.cell.conda_prefix
        gone = self._choice.conda if is_the_cells else frozenset()
        packages = tuple(one for one in whole.packages if not (isinstance(one, CondaPackage) and one.name in gone))
        # Don't trim a wheel that was requested by path or URL, since it may be the user's own code.
        trimmings = {one.sha256: self._trimming(one, gone) for one in packages if not getattr(one, "asked", "")}
        layer = SlimPackageLayer(whole.label, whole.edition, packages, whole.python, whole.prefix, trimmings)
        return (layer,) if packages else ()

    def _trimming(self, package: Package, gone: frozenset[str]) -> Trimming:
        choice, name = self._choice, package.name
        is_for_kernels = choice.lock.rules.is_cuda_package(name) or is_among(name, choice.rules.kernel_headers)
        files = choice.files(gone if name == "python" else (), keeps_headers=is_for_kernels)
        return Trimming(files, isinstance(package, CondaPackage) and is_among(name, choice.rules.stripped))

    def _with_pip(self, step: RunStep) -> RunStep:
        """Return a slim cell's `run` step with pip available, so that what it installs gets proper metadata.

        pip itself stays out of the image.
        """
        cell, lock = self._choice.cell, self._choice.lock
        pip = tuple(one for one in lock.conda if one.name == "pip" and one.name in self._choice.conda)
        if not pip:
            return step
        tool = PackageLayer("pip, for steps", step.edition, pip, python_of(cell, lock), ships=False)
        base = tuple(takewhile(lambda lower: isinstance(lower, BaseLayer), step.below))
        return replace(step, below=(*base, tool, *step.below[len(base) :]))
