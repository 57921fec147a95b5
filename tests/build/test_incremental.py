"""After any edit, a build that reuses its lock and its cache gives the digest of one that starts from nothing."""

import copy
import json
import random
import shutil

import pytest
from pydantic import BaseModel

from envkiln.spec.language import model, source
from envkiln.spec.language.document import read_document
from envkiln.spec.language.fields import Section, validated
from support import edits
from support.hub import hub_for
from support.made_up import put_shell_base
from support.workspace import Workspace

_PYTHON = '#!/bin/bash\necho \'["3.12.4", "/usr/bin/python3", "/usr/bin", "/usr/lib/site", ["/usr/lib/site"]]\'\n'


def declared(kind, name):
    """Environments and branches share the keys that `Contents` declares."""
    return next(base for base in kind.__mro__ if name in vars(base).get("__annotations__", ())).__name__, name


def keys_in(value):
    if isinstance(value, BaseModel):
        for name in value.model_fields_set:
            yield declared(type(value), name)
            yield from keys_in(getattr(value, name))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_in(item)


def test_each_key_of_a_matrix_has_an_edit(workspace):
    edited = set()
    for path, listed in (edits.values("http://127.0.0.1") | edits.REAL_VALUES).items():
        for document in (value for value in listed if value is not None):
            for key in reversed(path.split("/")):
                document = {key: document}
            file = workspace.write("matrix.yaml", json.dumps({"environments": {}} | document).encode())
            edited |= set(keys_in(validated(model.MatrixFile, read_document(file))))
    kinds = {
        kind
        for module in (model, source)
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Section)
    }
    known = {declared(kind, name) for kind in kinds - {model.FeatureFile} for name in kind.model_fields}
    assert known - edited == set(), "add an edit to tests/support/edits.py"


def digests(workspace):
    return {(image["cell"], image["platform"]): image["digest"] for image in workspace.json("build")}


def hold_against_fresh_builds(editor, chosen, *, keeps_locks=False):
    workspace = editor.workspace
    editor.set("x-start", "1")
    digests(workspace)
    for edit in chosen:
        if not edit():
            continue
        incremental = digests(workspace)
        fresh = Workspace(workspace.path.with_name("fresh"), workspace.path.with_name("empty"), workspace.env)
        left_out = ["build", *([] if keeps_locks else ["locks"])]
        shutil.copytree(workspace.path, fresh.path, ignore=shutil.ignore_patterns(*left_out))
        assert incremental == digests(fresh), f"after {editor.done}"
        for folder in (fresh.path, fresh.cache):
            shutil.rmtree(folder)
    return len(editor.done) - 1


@pytest.mark.parametrize(
    "share", [slice(3), *(pytest.param(slice(first, None, 4), marks=pytest.mark.slow) for first in range(4))]
)
def test_edits_in_a_random_order(made_up, repository, bwrap, share):
    """With no locks either, so the lock that was carried along must be the one that a solve gives."""
    put_shell_base(made_up, bwrap, **{"usr/bin/python3": _PYTHON})
    put_shell_base(made_up, bwrap, "other-base", **{"usr/bin/python3": _PYTHON, "other": ""})
    made_up.env["EDITS_SECRET"] = "not-in-any-image"
    edits.stock(repository, made_up.path)
    editor = edits.Editor(made_up, edits.start())
    for name, (text, *_) in edits.TEXTS.items():
        editor.save(name, text)
    editor.done.clear()
    everything = editor.edits(edits.values(repository.url), edits.TEXTS)
    chosen = random.Random(0).sample(everything, len(everything))[share]
    with hub_for(made_up) as hub:
        for ref in ("old", "main"):
            hub.publish("acme/tiny", {"config.json": ref, "model.safetensors": "a", "model.onnx": "b"}, ref)
        print("compared after", compared := hold_against_fresh_builds(editor, chosen), "edits")
    assert compared >= len(chosen) // 3


@pytest.mark.slow
@pytest.mark.mirrors
def test_edits_of_a_real_system(workspace):
    editor = edits.Editor(workspace, copy.deepcopy(edits.REAL_START))
    everything = editor.edits({path: listed[1:] for path, listed in edits.REAL_VALUES.items()}, {})
    chosen = random.Random(0).sample(everything, len(everything))
    assert hold_against_fresh_builds(editor, chosen, keeps_locks=True) == len(chosen)
