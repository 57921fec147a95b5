"""One module for each file format that `from` can import. Modules are discovered automatically, and each defines:

- `DESCRIPTION`, the format's name in messages;
- `RANK`, the order in which `import FOLDER` tries formats, lowest first, so that a lock precedes its project file;
- `LARGEST_MB`, the size limit, above which a file is refused without being read;
- `NAMES`, globs of the names that `import FOLDER` looks for, in lower case;
- `recognises(path: Path, text: str) -> bool`, which checks the content if the name is ambiguous, and never raises;
- `read(file: UserFile) -> Declared`, which raises `InputError` with the position of a mistake. For a hand-written
  format, it adds the file's `Marks` to `documents`, so that every key which it did not use gets a note.
"""
