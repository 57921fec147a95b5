"""Stores the values that were computed from a project's files, such as their hashes, in the cache."""

import json
from pathlib import Path

from envkiln.base.file_memory import Answers, FileMemory
from envkiln.base.hashing import fingerprint
from envkiln.store.cache import Cache


class FileNotes(FileMemory):
    def __init__(self, cache: Cache, matrix: Path) -> None:
        super().__init__()
        self._cache, self._key = cache, f"known-files-{fingerprint(str(matrix.absolute()))}"

    def _load(self) -> Answers:
        try:
            return dict(json.loads(note.read_bytes())) if (note := self._cache.intact("notes", self._key)) else {}
        except FileNotFoundError:
            # Another build is replacing it.
            return {}

    def _store(self, answers: Answers) -> None:
        self._cache.put("notes", self._key, json.dumps(answers))
