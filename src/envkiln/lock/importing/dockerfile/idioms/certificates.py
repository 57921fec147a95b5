"""Converts `update-ca-certificates` to the `certificates` key, since the cell's Python ignores the system's store."""

from pathlib import Path

from envkiln.lock.importing.dockerfile.drafting.draft import is_within, overlap
from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, read_options, require

_FOLDER = "/usr/local/share/ca-certificates"


def _update(at: Lifting) -> bool:
    draft = at.draft
    at.require_plain()
    require(not read_options(at.arguments, "fv", "fresh verbose").operands)
    require(not any(map(draft.is_touched, (_FOLDER, "/etc/ca-certificates.conf", "/usr/share/ca-certificates"))))
    require(not any(step.is_opaque for step in draft.steps))
    require(not (draft.below("/etc/ca-certificates.conf") or draft.below("/usr/share/ca-certificates")))
    entries = [one for one in draft.placed if overlap(_FOLDER, one.path) and one.kind != "folder"]
    require(all(one.host and one.host.exists() for one in entries))
    files = {path: host for one in entries for path, host in one.contents.items() if is_within(path, _FOLDER)}
    hosts = [host for path, host in files.items() if path.endswith(".crt") and isinstance(host, Path)]
    # The base image may have certificates in that folder that only this command would activate.
    require(hosts or not draft.is_on_a_base)
    draft.lists["certificates"] += map(at.traced, hosts)
    return True


LIFTERS = {"update-ca-certificates": _update}
