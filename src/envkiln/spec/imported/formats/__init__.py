"""Each file here reads one kind of file, and is found by its name. It defines:

- `DESCRIPTION`, the kind as users call it;
- `RANK`, by which `import FOLDER` chooses: a lock before what it was made from, the lowest first;
- `NAMES`, globs of the names that `import FOLDER` looks for;
- `recognises(path: Path, text: str) -> bool`, which goes by the content where a name proves nothing, and never raises;
- `read(file: UserFile) -> Declared`, which raises `InputError` with the line at fault.
"""
