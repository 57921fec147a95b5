"""Reads and writes lock files. They are JSON with one package per line, so that a diff shows what changed."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envkiln.base.atomic import write_atomically
from envkiln.base.errors import InputError, Origin, too_new
from envkiln.base.limits import LOCK_MB, read_at_most
from envkiln.model.editions import editions, newest_edition
from envkiln.model.lock import Lock

_RESTORE = "restore it from version control, or delete it and run `envkiln lock`"


def read_lock(path: Path) -> Lock | None:
    try:
        data = json.loads(read_at_most(path, LOCK_MB))
    except FileNotFoundError:
        if path.is_symlink():
            raise InputError("the lock is a broken symbolic link", hint=_RESTORE, origin=Origin(path)) from None
        return None
    except (ValueError, RecursionError) as error:
        origin = Origin(path, getattr(error, "lineno", 1), getattr(error, "colno", 1))
        raise InputError("the lock is not valid JSON", hint=_RESTORE, origin=origin) from None
    require_readable(data, path)
    try:
        return Lock.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"the lock is damaged at {'.'.join(map(str, problem['loc'])) or 'the top level'}: {problem['msg']}"
        raise InputError(cause, hint=_RESTORE, origin=Origin(path)) from None


def require_readable(lock: object, path: Path) -> None:
    """Raise an error if a lock's parsed JSON has a format or an edition that is too new for this envkiln."""
    newest = {"format": editions()[newest_edition()].lock_format, "edition": newest_edition()}
    for kind, known in newest.items():
        if isinstance(lock, dict) and isinstance(found := lock.get(kind), int) and found > known:
            raise too_new("the lock", kind, found, known, path)


def write_lock(path: Path, lock: Lock) -> None:
    write_atomically(path, lock_text(lock).encode())


def lock_text(lock: Lock) -> str:
    return readable_json(lock.model_dump(mode="json", exclude_defaults=True)) + "\n"


def readable_json(value: Any, indent: str = "", key: str = "") -> str:
    inner = indent + "  "
    if isinstance(value, dict) and "sha256" not in value and any(isinstance(v, list | dict) for v in value.values()):
        lines = (f"{inner}{json.dumps(key)}: {readable_json(item, inner, key)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and (isinstance(value[0], dict) or key in ("notes", "held_back")):
        return "[\n" + ",\n".join(inner + readable_json(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value)
