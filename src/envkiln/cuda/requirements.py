"""Evaluates NVIDIA_REQUIRE_* as NVIDIA's container runtime does: a space means "or", and a comma means "and"."""

import operator
import re
from collections.abc import Mapping
from itertools import zip_longest

from envkiln.base.versions import numbers
from envkiln.cuda.driver import Accelerator

_TERM = re.compile(r"(?:(cuda|driver|arch)(=|!=|<=?|>=?)(\d{1,9}(?:\.\d{1,9})*)|brand(!?=)([^<>=!].*))", re.I | re.A)
_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_TRUE = ("1", "t", "true")


class InvalidRequirement(ValueError):
    """An error for a term that NVIDIA's runtime can't parse, and for which it would refuse the container."""


def refusal(env: Mapping[str, str], accelerator: Accelerator) -> str | None:
    """Return the reason why NVIDIA's runtime would refuse an image with these variables, or None if it would start.

    Not every runtime reads the variables, so check `Runtime.checks_requirements` first.
    """
    if env.get("NVIDIA_DISABLE_REQUIRE", "").lower() in _TRUE:
        return None
    for name, expression in sorted(env.items()):
        if not name.startswith("NVIDIA_REQUIRE_") or name.startswith("NVIDIA_REQUIRE_JETPACK"):
            continue
        try:
            if not is_met(expression, accelerator):
                asked = " or ".join(expression.split()[:2]) + (" or …" if expression.split()[2:] else "")
                return f"{name} asks for {asked}, and driver {accelerator.driver} is for CUDA {accelerator.cuda}"
        except InvalidRequirement as error:
            return f"{name} contains '{error}', which the container runtime can't parse"
    return None


def is_met(expression: str, accelerator: Accelerator) -> bool:
    alternatives = [alternative.split(",") for alternative in expression.split(" ") if alternative]
    return not alternatives or any(
        all(_holds(term, accelerator, brand) for term in terms if term)
        for terms in alternatives
        for brand in accelerator.gpu.brands
    )


def _holds(term: str, accelerator: Accelerator, brand: str) -> bool:
    if not (match := _TERM.fullmatch(term)):
        raise InvalidRequirement(term)
    subject, comparison, version, brand_comparison, wanted_brand = match.groups()
    if wanted_brand:
        return bool(_OPERATORS[brand_comparison](brand, wanted_brand.lower()))
    values = {"cuda": numbers(accelerator.cuda), "arch": divmod(accelerator.sm, 10), "driver": _driver(accelerator)}
    ours, theirs = zip(*zip_longest(values[subject.lower()], numbers(version), fillvalue=0), strict=True)
    return bool(_OPERATORS[comparison](ours, theirs))


def _driver(accelerator: Accelerator) -> tuple[int, ...]:
    """Return the driver's version as numbers. A bare branch, such as 450, counts as the newest version in it."""
    typed = numbers(accelerator.driver)
    return typed if typed[1:] else (*typed, 9999)
