"""Makes the layers of a local Python project. If only its modules have changed, the build backend doesn't run."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Mapping

from packaging.utils import canonicalize_version

from envkiln.base.archives.entry import Entry, Tree, file
from envkiln.base.archives.hashing import sha256_of
from envkiln.base.log import log
from envkiln.layers.bytecode import with_bytecode
from envkiln.layers.files import fitted
from envkiln.layers.job import CommandFailed, Job, LayerFiles
from envkiln.layers.local import verified
from envkiln.layers.source import make_source_build
from envkiln.plan.recipes import STAND_IN, ProjectPart, StandInBuild, stand_in_for

_PLACES = "places.json"
"""The file, in a `StandInBuild`'s result, that maps each installed placeholder to its project file and mode."""
_RECORD = re.compile(r".*\.dist-info/RECORD")
_HASH_AND_SIZE = re.compile(rb"sha256=[\w-]{43},\d+")
_VERSION = re.compile(r".*-packages/[^/-]+-([^/]+)\.dist-info/METADATA")


def make_stand_in_build(recipe: StandInBuild, job: Job) -> LayerFiles:
    """Build a local project with placeholder text in its modules, to learn where each module is installed.

    Return no files if that build fails or its result is unreliable.
    """
    try:
        tree = make_source_build(recipe, job).tree
    except CommandFailed:
        log.debug("%s doesn't build with placeholders for its modules, so its real files are used", recipe.name)
        return LayerFiles({recipe.name: {}})
    by_text, places, rest = {stand_in_for(path): path for path in recipe.paths}, {}, Tree()
    for path, entry in tree.items():
        if original := by_text.get(entry.read()):
            places[path] = original, entry.mode
        else:
            rest[path] = entry
    if reason := _why_unreliable(recipe, places, rest):
        log.debug("%s is built from its real files, since %s", recipe.name, reason)
        return LayerFiles({recipe.name: {}})
    return LayerFiles({recipe.name: rest | {_PLACES: file(json.dumps(places).encode())}})


def _why_unreliable(recipe: StandInBuild, places: Mapping[str, object], rest: Tree) -> str | None:
    assert recipe.python
    locked = recipe.env.get(recipe.edition.building.version_variables[0])
    for path, entry in rest.items():
        if STAND_IN in entry.read():
            return f"/{path} contains the text of a module"
        if locked and (found := _VERSION.fullmatch(path)) and len({*map(canonicalize_version, (found[1], locked))}) > 1:
            return f"its version would be {found[1]}"
    scripts = f"{recipe.python.prefix.strip('/')}/bin/"
    return next((f"the first line of /{path} is rewritten" for path in places if path.startswith(scripts)), None)


def make_project_part(recipe: ProjectPart, job: Job) -> LayerFiles:
    installed, originals = _installed(recipe, job)
    hashes, own = {path: recipe.hashes[original] for path, original in originals.items()}, dict(recipe.files)
    members = {(posixpath.basename(path), digest) for path, digest in recipe.files}
    names, replaced = {name for name, _ in members}, set(recipe.replaced)

    def is_a_member(path: str, entry: Entry) -> bool:
        # A symlink or a setting may install a file under another name. So match by source path where it is known, since
        # the file's hash is only in the key of the part that has that path.
        if path in originals:
            return originals[path] in own
        name = posixpath.basename(path)
        return entry.kind == "file" and name in names and (name, sha256_of(entry)) in members

    tree = {
        path: entry
        for path, entry in installed.items()
        if is_a_member(path, entry) != recipe.is_the_rest and path not in replaced
    }
    tree = with_bytecode(tree, hashes, recipe.python, job)
    return LayerFiles({recipe.whole.name: fitted(tree, recipe.below, job)})


def _installed(recipe: ProjectPart, job: Job) -> tuple[Tree, dict[str, str]]:
    """Return the files that a local project installs, and a map from installed path to path in the project.

    The map covers the modules that were built as placeholders. Their real contents are put back here.
    """
    tree = dict(job.lower.unpacked(recipe.stand_ins).tree) if recipe.stand_ins else {}
    if _PLACES not in tree:
        return job.lower.unpacked(recipe.whole).tree, {}
    code, originals, lines = recipe.whole.code.local, {}, {}
    for path, (original, mode) in json.loads(tree.pop(_PLACES).read()).items():
        originals[path], sha256, text = original, recipe.hashes[original], stand_in_for(original)
        tree[path] = Entry("file", mode, verified(code[original], sha256, recipe.label).data)
        lines[_as_in_a_record(hashlib.sha256(text).hexdigest(), len(text))] = _as_in_a_record(sha256, tree[path].size)
    for path in filter(_RECORD.fullmatch, tree) if recipe.is_the_rest else ():
        # One of the project's own files may be named RECORD too. Leave such a file unchanged.
        if path not in originals:
            tree[path] = tree[path].holding(
                _HASH_AND_SIZE.sub(lambda old: lines.get(old[0], old[0]), tree[path].read())
            )
    return tree, originals


def _as_in_a_record(sha256: str, size: int) -> bytes:
    return b"sha256=%s,%d" % (base64.urlsafe_b64encode(bytes.fromhex(sha256)).rstrip(b"="), size)
