"""Describes how an image was built, as an in-toto statement of SLSA provenance.

It has no date, so it is reproducible.
"""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from envkiln.base.errors import EnvkilnError
from envkiln.base.process import output_of
from envkiln.image.build_labels import build_labels_of
from envkiln.image.oci import Image
from envkiln.model.lock import Lock
from envkiln.ship.publish.purl import input_purl
from envkiln.spec.cell import Cell

MEDIA_TYPE = "application/vnd.in-toto+json"
PREDICATE_TYPE = "https://slsa.dev/provenance/v1"


def provenance(cell: Cell, lock: Lock, image: Image, inputs: str, revision: str | None) -> dict[str, Any]:
    files = [{"uri": input_purl(pin), "name": pin.file, "digest": {"sha256": pin.sha256}} for pin in lock.inputs]
    base = [{"name": "base", "digest": {"sha256": lock.base.sha256}}] if lock.base else []
    if (parent := lock.extends) and parent.image:
        base.append({"name": parent.cell, "digest": {"sha256": parent.image}})
    commits = [
        {"name": source.name, "digest": {"gitCommit": source.commit}} for source in lock.sources if source.commit
    ]
    patches = [
        {"name": f"a patch of {source.name}", "digest": {"sha256": patch}}
        for source in lock.sources
        for patch in source.patches
    ]
    given = {"revision": revision, "labels": build_labels_of(image)}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": cell.name, "digest": {"sha256": image.digest.partition(":")[2]}}],
        "predicateType": PREDICATE_TYPE,
        "predicate": {
            "buildDefinition": {
                "buildType": "urn:envkiln:build:1",
                "externalParameters": cell.as_json() | {name: value for name, value in given.items() if value},
                "internalParameters": {"spec": lock.spec, "inputs": inputs},
                "resolvedDependencies": [*base, *files, *commits, *patches],
            },
            "runDetails": {"builder": {"id": "urn:envkiln", "version": {"envkiln": version("envkiln")}}},
        },
    }


def revision_of(matrix: Path) -> str | None:
    """Return the checked-out commit, with "-dirty" if tracked files differ, or None if git doesn't track the matrix."""
    try:
        output_of(["git", "ls-files", "--error-unmatch", "--", matrix.name], cwd=matrix.parent)
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=64", "--exclude=*"]
        return output_of(describe, cwd=matrix.parent).strip()
    except EnvkilnError:
        return None
