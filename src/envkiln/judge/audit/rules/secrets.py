"""Finds secrets that anyone who can pull the image could read.

Each layer is judged separately, because a file that a later layer deletes is still pulled. A file counts as a package's
only in the layer that installs the package, so a token that a later step appends to /etc/bash.bashrc is found.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from packaging.utils import canonicalize_name

from envkiln.base.formatting import and_more
from envkiln.image.build_labels import unlabelled
from envkiln.image.health import health_command
from envkiln.image.inventory import installed_packages
from envkiln.image.merged_tree import MergedTree
from envkiln.image.oci import Image
from envkiln.image.own_records import own_records
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.judge.audit.evidence.view import View
from envkiln.judge.secrets.detector import PRIVATE_KEY, Secret, secret_in_variable, secrets_in_file
from envkiln.model.findings import Finding
from envkiln.model.paths import RECORDS

IDS = ("secret", "private-key", "ssh-host-key")

_HOST_KEY = re.compile(r"/ssh_host_\w*key$")
_OTHERS_CODE = re.compile(
    r"/(node_modules|usr/share/doc|go/(src|pkg)|\.cargo/registry|\.cache/uv/archive-v\d+)/|(conda|mamba|forge)[^/]*/pkgs/"
    r"|/lib/python[\d.]+/(?!(site|dist)-packages/)|^/var/lib/(dpkg/info/|dpkg/status-old$|apt/lists/)"
)
"""A pattern for the paths of third-party files that no package metadata in the layer lists."""
_REVOKE = "pass the secret at run time, or to a source under `secrets`, and revoke it if the image was shared"
_LEAVE_OUT = f"if the file is in a copied folder, list it in .dockerignore, .gitignore or `exclude`; {_REVOKE}"


def findings(view: View) -> Iterator[Finding]:
    return in_image(view.image, view.scans)


def in_image(image: Image, scans: Sequence[Mapping[str, ScannedFile]]) -> Iterator[Finding]:
    # The configuration still contains a label's old value after `build --label` replaces it, so check both values.
    named = [label for one in (image, unlabelled(image)) for label in (one.settings.get("Labels") or {}).items()]
    yield from dict.fromkeys(finding for finding, _ in in_settings(image.env.items(), named))
    history = [step for step in image.config.get("history") or () if isinstance(step, dict)]
    texts = {
        "command": " ".join([*(image.settings.get("Entrypoint") or ()), *(image.settings.get("Cmd") or ())]),
        "healthcheck": " ".join(health_command(image.settings)),
        # The final ENV values were checked above. A build argument appears only in the history.
        "history": "\n".join(str(step.get("created_by", "")) for step in history),
    }
    for place, text in texts.items():
        for value in (value for value in image.env.values() if len(value) > 7):
            text = text.replace(value, "")
        for secret in secrets_in_file(f"{place}.txt", [text.encode(errors="surrogateescape")])[:1]:
            yield Finding("secret", "error", place, f"{secret.kind}: whoever can pull the image has it", _REVOKE)
    labels = image.layer_origins
    yield from _in_layers(image, scans, labels if len(labels) == len(scans) else [""] * len(scans))


def in_settings(env: Iterable[tuple[str, str]], labels: Iterable[tuple[str, str]]) -> Iterator[tuple[Finding, Secret]]:
    for kind, values in (("ENV", env), ("LABEL", labels)):
        for name, value in values:
            if secret := secret_in_variable(name, str(value)):
                problem = f"it contains {secret.kind}: whoever can pull the image has it"
                yield Finding("secret", "error", f"{kind} {name}", problem, _REVOKE), secret


def in_own_file(path: str, secrets: Iterable[Secret], where: str = "") -> Finding | None:
    """Return a finding for the secrets in a file that no package owns, or None if all are only example values."""
    if not (real := [secret for secret in secrets if not secret.is_a_sample_at(path)]):
        return None
    if _HOST_KEY.search(path):
        problem = f"an SSH host key{where}: whoever can pull the image can impersonate its containers"
        fix = "delete it in the step that installs the server, and make keys at start-up (`ssh-keygen -A`)"
        return Finding("ssh-host-key", "error", path, problem, fix)
    # A waiver for a key must not cover a token in the same file.
    first = next((secret for secret in real if secret.kind != PRIVATE_KEY), real[0])
    problem = f"{first.kind} in line {first.line}{and_more(real, 'secret')}{where}: whoever can pull the image has it"
    return Finding("private-key" if first.kind == PRIVATE_KEY else "secret", "error", path, problem, _LEAVE_OUT)


def _in_layers(image: Image, scans: Sequence[Mapping[str, ScannedFile]], labels: Sequence[str]) -> Iterator[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    sample_keys: dict[str, None] = {}
    visible = None
    for number, (scan, label) in enumerate(zip(scans, labels, strict=True), 1):
        holding = {path: file for path, file in scan.items() if file.secrets}
        is_compiled_here = label.startswith("envkiln: ") and label.endswith(", from source")
        is_copied = label.startswith("envkiln: files")
        of_packages = _files_of_packages(image, scan) if holding and not is_compiled_here else set()
        for path, file in holding.items():
            is_a_packages = path in of_packages or path.removeprefix("/usr") in of_packages
            is_a_packages |= "/node_modules/" in path if is_copied else bool(_OTHERS_CODE.search(path))
            if (_HOST_KEY.search(path) or not is_a_packages) and in_own_file(path, file.secrets):
                visible = visible or MergedTree(scans)
                is_there = (top := visible.file(path)) and top.secrets == file.secrets
                where = "" if is_there else f", which a later layer hides but layer {number} still has"
                finding = in_own_file(path, file.secrets, where)
                found |= {(finding.id, path): finding} if finding else {}
            elif any(secret.kind == PRIVATE_KEY for secret in file.secrets):
                sample_keys[path] = None
    yield from found.values()
    if samples := sorted(sample_keys):
        problem = f"a private key{and_more(samples)} that is most likely a sample for a package's tests"
        yield Finding(
            "private-key", "note", samples[0], problem, "none, unless the key protects something real", (*samples[1:],)
        )


def _files_of_packages(image: Image, scan: Mapping[str, ScannedFile]) -> set[str]:
    """Return the paths that packages installed in this layer.

    Leave out distributions from a path or a URL, since those may be the user's own code.
    """
    own_wheels, files = _directly_named(image), set()
    for package in installed_packages({path: file.records for path, file in scan.items() if file.records}):
        is_direct = package.record_path.replace("/METADATA", "/direct_url.json") in scan or package.name in own_wheels
        if package.manager != "pip" or not (package.record_path.endswith("/METADATA") and is_direct):
            files |= {*package.files, package.record_path}
    return files


def _directly_named(image: Image) -> set[str]:
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        pins = json.loads(own_records(image)[f"{RECORDS}/lock.json"]).get("pypi", ())
        return {canonicalize_name(pin["name"]) for pin in pins if pin.get("asked")}
    return set()
