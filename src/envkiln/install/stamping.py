"""Writes a project's version into its code, as making an sdist does, for builds that would otherwise ask git.

This decides the bytes of images from edition 3 on, so any change needs a new column in building.yaml.
"""

import json
import posixpath
import re

from envkiln.base.archives.entry import Tree, file

_VERSIONEERS_FILE = re.compile(rb"""versionfile_source\s*[=:]\s*["']?([\w./-]+\.py)""")
_READS_PKG_INFO = re.compile(rb"versioningit|setuptools[-_]git[-_]versioning")
_SHORT_VERSION_FILE = """\
import json

version_json = '''
{}
'''  # END VERSION_JSON


def get_versions():
    return json.loads(version_json)
"""
"""The template of versioneer's version file. versioneer asks git only if it doesn't find these markers."""


def stamped(code: Tree, subdirectory: str, name: str, version: str) -> Tree:
    """Return `code` with `version` written to a file, for versioning tools that don't read an environment variable."""

    def placed(path: str) -> str:
        return posixpath.normpath(posixpath.join(subdirectory, path))

    paths = map(placed, ("pyproject.toml", "setup.cfg", "setup.py"))
    settings = b"\n".join(code[path].read() for path in paths if path in code)
    written = {}
    if (found := _VERSIONEERS_FILE.search(settings)) and (path := placed(found[1].decode())) in code:
        if b"END VERSION_JSON" not in code[path].read():
            versions = {"date": None, "dirty": False, "error": None, "full-revisionid": None, "version": version}
            written[path] = _SHORT_VERSION_FILE.format(json.dumps(versions, indent=1))
    elif _READS_PKG_INFO.search(settings) and placed("PKG-INFO") not in code:
        written[placed("PKG-INFO")] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    return code | {path: file(text.encode()) for path, text in written.items()}
