"""An edition's rules for which variables contain a credential. The edition's secrets.yaml explains the fields."""

import re
from dataclasses import dataclass

_SHORTEST_SECRET = 4
_A_PORT = re.compile(r"://[^/\s:@]*:\d+/")


@dataclass(frozen=True)
class VariableSecrets:
    names: str
    doubtful_names: str
    keys: str
    harmless_names: str
    harmless_values: str
    values: tuple[str, ...]

    def holds(self, name: str, value: str) -> bool:
        return self.by_name(name, value) or any(re.search(regex, _A_PORT.sub("://", value)) for regex in self.values)

    def by_name(self, name: str, value: str) -> bool:
        def has(regex: str, text: str) -> bool:
            return bool(re.search(regex, text, re.IGNORECASE))

        if not (has(self.names, name) or (has(self.doubtful_names, name) and has(self.keys, value))):
            return False
        is_harmless = has(self.harmless_names, name) or has(rf"\A(?:{self.harmless_values})\Z", value)
        return len(value) >= _SHORTEST_SECRET and not is_harmless
