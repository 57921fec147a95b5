"""Lists an image's models and downloaded files for its SBOM."""

from collections.abc import Iterator
from typing import Any

from envkiln.judge.scan.licences.models import licence_of
from envkiln.model.lock import Download, HubFile, Lock
from envkiln.ship.publish.purl import input_purl, purl
from envkiln.spec.cell import Cell
from envkiln.spec.downloads import wanted_files
from envkiln.spec.local_inputs import read_files


def model_components(cell: Cell, lock: Lock) -> Iterator[dict[str, Any]]:
    """Yield an SBOM component for each model and download. An inherited model with added files is listed once."""
    listed: dict[str, dict[str, Any]] = {}
    for model in lock.all_models:
        url, expression = purl("huggingface", model.full_name or model.repo, model.commit), licence_of(model).expression
        about = {"type": "machine-learning-model", "name": model.repo, "version": model.commit, "components": []}
        entry = listed.setdefault(url, {"bom-ref": url, "purl": url, **about})
        entry["components"] += [file for pin in model.inputs if (file := _file(pin)) not in entry["components"]]
        entry |= {"licenses": [{"expression": expression}]} if expression else {}
        entry |= {"modelCard": {"modelParameters": {"task": model.task}}} if model.task else {}
    yield from listed.values()
    yield from map(_file, _downloads_in_the_image(cell, lock))


def _downloads_in_the_image(cell: Cell, lock: Lock) -> list[Download]:
    """Return the lock's downloads that are still in the image.

    A cell that extends another can overwrite one of its parent's downloads with `files`. The lock still lists that
    download, since `files` are not locked.
    """
    undecided, replaced = {file.path for file in lock.all_downloads}, set[str]()
    for one in cell.lineage:
        undecided -= {wanted.path for wanted in wanted_files(one)}
        if undecided:
            copied = read_files(one.spec, one.rules)[1]
            replaced |= {path for path in undecided if path[1:] in copied}
    return [file for file in lock.all_downloads if file.path not in replaced]


def _file(pin: HubFile | Download) -> dict[str, Any]:
    url, hashes = input_purl(pin), [{"alg": "SHA-256", "content": pin.sha256}]
    reference = pin.path if isinstance(pin, Download) else url
    return {"bom-ref": reference, "type": "file", "name": pin.path, "purl": url, "hashes": hashes}
