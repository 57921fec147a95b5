"""The lock of source images: one line for each machine and cloud."""

import json
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, Origin
from envkiln.model.lock import Pinned
from envkiln.ship.cloud.machine.target import SourceImage, Target

FORMAT = 1


class _Pin(Pinned):
    wanted: str
    source: SourceImage


class Pins:
    def __init__(self, config: Path) -> None:
        self.path = config.parent / "locks" / f"{config.stem}.json"
        self._pins = self._read() if self.path.exists() else {}

    def get(self, target: Target) -> SourceImage | None:
        """None also if cloud.yaml now asks for another source."""
        pin = self._pins.get(_key(target))
        return pin.source if pin and pin.wanted == target.wanted_source else None

    def put(self, sources: dict[Target, SourceImage]) -> None:
        pins = {_key(target): _Pin(wanted=target.wanted_source, source=source) for target, source in sources.items()}
        if (merged := self._pins | pins) != self._pins:
            self._pins = merged
            lines = (
                f'  "{key}": {json.dumps(merged[key].model_dump(exclude_defaults=True))}' for key in sorted(merged)
            )
            write_atomically(self.path, ("{\n" + ",\n".join([f'  "format": {FORMAT}', *lines]) + "\n}\n").encode())

    def _read(self) -> dict[str, _Pin]:
        try:
            data = json.loads(self.path.read_bytes())
            if isinstance(data, dict) and data.pop("format", None) != FORMAT:
                cause = f"this is not a lock of source images in format {FORMAT}"
                raise InputError(cause, hint="upgrade envkiln, or delete it", origin=Origin(self.path))
            return TypeAdapter(dict[str, _Pin]).validate_python(data)
        except (ValueError, ValidationError) as error:
            hint = "restore it from version control, or delete it and run `envkiln cloud lock`"
            origin = Origin(self.path, getattr(error, "lineno", 1))
            raise InputError("the lock is damaged", hint=hint, origin=origin) from None


def _key(target: Target) -> str:
    return f"{target.machine.name}/{target.cloud}"
