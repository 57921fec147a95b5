"""The lock of source images: one line for each machine and cloud."""

import json
import re
from pathlib import Path

from pydantic import TypeAdapter

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, Origin
from envkiln.model.lock import Pinned
from envkiln.ship.cloud.folders import locking_folder
from envkiln.ship.cloud.machine.target import SourceImage, Target

FORMAT = 1


class _Pin(Pinned):
    wanted: str
    source: SourceImage


class Pins:
    def __init__(self, config: Path) -> None:
        self.path = config.parent / "locks" / f"{config.stem}.json"
        self._pins = self._read()

    @property
    def source_ids(self) -> set[str]:
        return {pin.source.id for pin in self._pins.values()}

    def get(self, target: Target) -> SourceImage | None:
        """Return the target's pinned source image, or None if there is none or cloud.yaml now requests another."""
        pin = self._pins.get(_key(target))
        if not pin or pin.wanted != target.wanted_source:
            return None
        if not re.fullmatch(target.source_id, pin.source.id):
            raise self._damaged(f"the lock is damaged: '{pin.source.id}' is not a valid source image for {target}")
        return pin.source

    def put(self, sources: dict[Target, SourceImage], *, replace: bool) -> None:
        """Write pins to the lock.

        Pins that other commands added meanwhile are kept, unless `replace` overrides them.
        """
        if not sources:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locking_folder(self.path.parent):
            self._pins = self._read()
            pins = self._pins | {
                _key(target): _Pin(wanted=target.wanted_source, source=source)
                for target, source in sources.items()
                if replace or not self.get(target)
            }
            if pins != self._pins:
                self._pins = pins
                self._write()

    def _write(self) -> None:
        lines = (
            f"  {json.dumps(key)}: {json.dumps(pin.model_dump(exclude_defaults=True))}"
            for key, pin in sorted(self._pins.items())
        )
        write_atomically(self.path, ("{\n" + ",\n".join([f'  "format": {FORMAT}', *lines]) + "\n}\n").encode())

    def _read(self) -> dict[str, _Pin]:
        try:
            data = json.loads(self.path.read_bytes())
            if isinstance(data, dict) and data.pop("format", None) != FORMAT:
                cause = f"this is not a lock of source images in format {FORMAT}"
                raise InputError(
                    cause,
                    hint="upgrade envkiln, or delete this file and run `envkiln cloud lock`",
                    origin=Origin(self.path),
                )
            return TypeAdapter(dict[str, _Pin]).validate_python(data)
        except FileNotFoundError:
            return {}
        except (ValueError, RecursionError) as error:
            raise self._damaged("the lock is damaged", getattr(error, "lineno", 1)) from None

    def _damaged(self, cause: str, line: int = 1) -> InputError:
        hint = "restore it from version control, or delete it and run `envkiln cloud lock`"
        return InputError(cause, hint=hint, origin=Origin(self.path, line))


def _key(target: Target) -> str:
    return f"{target.machine.name}/{target.cloud}"
