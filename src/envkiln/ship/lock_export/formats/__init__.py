"""Each file here is one format of `lock --export`, found by its name. It defines:

- `FILE`, the name that its file usually has;
- `NAME_PATTERN`, a regular expression for the names under which installers read it;
- `text(export: LockExport) -> str`, which adds to `export.warnings` whatever the format can't express.
"""
