"""The part of an edition that says which variables hold a credential. secrets.yaml explains each field."""

import re
from dataclasses import dataclass

_SHORTEST_SECRET = 4
_A_SHORT_WORD = re.compile(r"[a-z_]{,11}")
_ANY_KEY = re.compile(r"(?<!API)(?<!ACCESS)(?<!SECRET)(?<!PRIVATE)(?<!LICEN[CS]E)_KEY$", re.IGNORECASE)
_A_PORT = re.compile(r"://[^/\s:@]*:\d+/")


@dataclass(frozen=True)
class VariableSecrets:
    names: str
    harmless_names: str
    harmless_values: str
    values: tuple[str, ...]

    def holds(self, name: str, value: str) -> bool:
        return self.by_name(name, value) or any(re.search(regex, _A_PORT.sub("://", value)) for regex in self.values)

    def by_name(self, name: str, value: str) -> bool:
        if not re.search(self.names, name, re.IGNORECASE) or re.search(self.harmless_names, name, re.IGNORECASE):
            return False
        # OPENAI_KEY holds a credential, and ORDER_KEY holds a column's name.
        is_a_column = _ANY_KEY.search(name) and _A_SHORT_WORD.fullmatch(value)
        is_harmless = is_a_column or re.fullmatch(self.harmless_values, value, re.IGNORECASE)
        return len(value) >= _SHORTEST_SECRET and not is_harmless
