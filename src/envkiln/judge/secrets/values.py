"""Distinguishes a real credential from a placeholder, a word or a piece of code."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

from envkiln.base.facts import read_facts

_A_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_MADE_UP_TOKEN = re.compile(r"(?i)example|x{6}|0{10}")


@dataclass(frozen=True)
class SecretRules:
    """The rules for finding credentials. rules.yaml explains each field."""

    detect_secrets: dict[str, str]
    tokens: dict[str, str]
    likely: dict[str, str]
    passwords: dict[str, str]
    assignment: str
    stores: tuple[str, ...]
    settings: tuple[str, ...]
    samples: dict[str, str]
    placeholder: str
    placeholder_words: tuple[str, ...]


@cache
def secret_rules() -> SecretRules:
    return read_facts(Path(__file__).with_name("rules.yaml"), SecretRules)


def is_a_made_up_token(value: str) -> bool:
    return bool(_MADE_UP_TOKEN.search(value))


def is_placeholder(value: str) -> bool:
    return bool(re.search(secret_rules().placeholder, value) or _only_placeholder_words().fullmatch(unquote(value)))


def looks_generated(value: str) -> bool:
    """Return whether a value looks random.

    A name has a few long words, while a random value keeps switching between lower case, upper case and digits.
    """
    runs = _A_RUN.findall(value)
    changes = len(runs) - len(re.findall(r"[A-Za-z\d]+", value))
    is_counting = sum(abs(ord(second) - ord(first)) == 1 for first, second in pairwise(value)) > len(value) * 0.6
    keeps_changing = changes >= max(4, len(value) / 7) and sum(map(len, runs)) < 4 * len(runs)
    return (keeps_changing or bool(changes and re.fullmatch(r"[\da-f]{32,}", value))) and not is_counting


def looks_chosen(value: str) -> bool:
    """Return whether a value looks like a password: it is random, or it mixes letters and digits and doesn't look like
    code.
    """
    is_code = re.fullmatch(r"[a-z\d]+([_.][a-z\d]+)+|[A-Z\d]+(_[A-Z\d]+)+", value) or re.search(r"\w[(\[]", value)
    return looks_generated(value) or bool(re.search(r"\d", value) and re.search("[A-Za-z]", value) and not is_code)


@cache
def _only_placeholder_words() -> re.Pattern[str]:
    words = sorted(secret_rules().placeholder_words, key=len, reverse=True)
    return re.compile(rf"(?>{'|'.join(words)}|[\W_]|12345?6?|123|\d(?!\d))+", re.IGNORECASE)
