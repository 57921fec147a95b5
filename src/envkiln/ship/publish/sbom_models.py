"""The models and the downloaded files in an image's bill of materials."""

from collections.abc import Iterator
from typing import Any

from envkiln.judge.scan.licences.models import licence_of
from envkiln.model.lock import Download, HubFile, Lock
from envkiln.ship.publish.purl import input_purl, purl


def model_components(lock: Lock) -> Iterator[dict[str, Any]]:
    """A cell may add files to a model that it inherits, and the model is then listed once."""
    listed: dict[str, dict[str, Any]] = {}
    for model in lock.all_models:
        url, expression = purl("huggingface", model.full_name or model.repo, model.commit), licence_of(model).expression
        about = {"type": "machine-learning-model", "name": model.repo, "version": model.commit, "components": []}
        entry = listed.setdefault(url, {"bom-ref": url, "purl": url, **about})
        entry["components"] += [file for pin in model.inputs if (file := _file(pin)) not in entry["components"]]
        entry |= {"licenses": [{"expression": expression}]} if expression else {}
        entry |= {"modelCard": {"modelParameters": {"task": model.task}}} if model.task else {}
    yield from listed.values()
    yield from map(_file, lock.all_downloads)


def _file(pin: HubFile | Download) -> dict[str, Any]:
    url, hashes = input_purl(pin), [{"alg": "SHA-256", "content": pin.sha256}]
    reference = pin.path if isinstance(pin, Download) else url
    return {"bom-ref": reference, "type": "file", "name": pin.path, "purl": url, "hashes": hashes}
