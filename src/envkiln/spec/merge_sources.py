"""Merges the `sources` entries with the same name, so that a `when` branch or a user can adjust a feature's build."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Section
from envkiln.spec.language.source import PLACES, Source

S = TypeVar("S", bound=Section)


def merged_sources(mentions: Iterable[Mapping[Text, Source]]) -> dict[Text, Source]:
    sources: dict[Text, Source] = {}
    for mention in mentions:
        for name, later in mention.items():
            earlier = sources.get(name, Source())
            if not later.model_fields_set.isdisjoint(PLACES):
                earlier = earlier.model_copy(update=dict.fromkeys((*PLACES, "ref", "sha256")))
            sources[name] = merged(earlier, later)
    return sources


def merged(earlier: S, later: S) -> S:
    def both(old: Any, new: Any) -> Any:
        if isinstance(old, Section):
            return merged(old, new)
        return old + new if isinstance(old, tuple) else old | new if isinstance(old, dict) else new

    return earlier.model_copy(
        update={key: both(getattr(earlier, key), getattr(later, key)) for key in later.model_fields_set}
    )
