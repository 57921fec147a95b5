"""Lock files: JSON with one package to a line, so that a diff reads as a list of changes."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envkiln.atomic import write_atomically
from envkiln.errors import InputError, Origin
from envkiln.lock.model import FORMAT, Lock
from envkiln.spec.cell import Cell

_RESTORE = "restore it from version control, or delete it and run `envkiln lock`"


def lock_path(matrix: Path, cell: Cell) -> Path:
    environment, tag = cell.name.split(":")
    return matrix.parent / "locks" / environment / f"{tag}.{cell.platform.architecture}.json"


def read_lock(path: Path) -> Lock | None:
    try:
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        origin = Origin(path, getattr(error, "lineno", 1), getattr(error, "colno", 1))
        raise InputError("the lock is not valid JSON", hint=_RESTORE, origin=origin) from None
    if isinstance(data, dict) and isinstance(found := data.get("format"), int) and found > FORMAT:
        cause = f"the lock has format {found}, and this envkiln reads up to {FORMAT}"
        raise InputError(cause, hint="upgrade envkiln", origin=Origin(path))
    try:
        return Lock.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"the lock is damaged at {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise InputError(cause, hint=_RESTORE, origin=Origin(path)) from None


def write_lock(path: Path, lock: Lock) -> None:
    write_atomically(path, lock_text(lock).encode())


def lock_text(lock: Lock) -> str:
    return readable_json(lock.model_dump(mode="json", exclude_defaults=True)) + "\n"


def readable_json(value: Any, indent: str = "") -> str:
    inner = indent + "  "
    if isinstance(value, dict) and "sha256" not in value and any(isinstance(v, list | dict) for v in value.values()):
        lines = (f"{inner}{json.dumps(key)}: {readable_json(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + readable_json(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)
