"""Each file here reads one kind of file, and is found by its name. It defines:

- `DESCRIPTION`, the kind as users call it;
- `RANK`, by which `import FOLDER` chooses: a lock before what it was made from, the lowest first;
- `LARGEST_MB`, above which such a file is refused unread;
- `NAMES`, globs of the names that `import FOLDER` looks for, in lower case;
- `recognises(path: Path, text: str) -> bool`, which goes by the content where a name proves nothing, and never raises;
- `read(file: UserFile) -> Declared`, which raises `InputError` with the line at fault. For a file that people write, it
  lists the file's `Marks` among the `documents`, so that each key which it didn't use gets a note.
"""
