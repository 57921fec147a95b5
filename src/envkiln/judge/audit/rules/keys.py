"""Secrets that everyone who can pull the image will have."""

import re
from collections.abc import Iterator

from envkiln.base.formatting import and_more
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("private-key", "ssh-host-key")

_HOST_KEY = re.compile(r"/ssh_host_\w*key$")
_SAMPLE = re.compile(
    r"(-packages|/lib/python[\d.]+|/node_modules|/usr/share/doc|/pkgs|/go/src)/(.*/)?\w*(test|example|sample|demo)",
    re.I,
)


def findings(view: View) -> Iterator[Finding]:
    """In every layer: one that a later layer deletes is still pulled."""
    layers = {
        path: number for number, scan in enumerate(view.scans, 1) for path, file in scan.items() if file.has_private_key
    }
    samples = []
    for path, number in sorted(layers.items()):
        is_there = (file := view.tree.file(path)) and file.has_private_key
        where = "" if is_there else f", which a later layer hides but layer {number} still has"
        if _HOST_KEY.search(path):
            problem = f"an SSH host key{where}: whoever can pull the image can pose as any container of it"
            fix = "delete it in the step that installs the server, and make keys at start-up (`ssh-keygen -A`)"
            yield Finding("ssh-host-key", "error", path, problem, fix)
        elif view.of_package(path) or _SAMPLE.search(path):
            samples.append(path)
        else:
            problem = f"a private key{where}: whoever can pull the image has it"
            fix = "revoke it, and mount keys at run time or as build secrets"
            yield Finding("private-key", "error", path, problem, fix)
    if samples:
        problem = f"a private key that came with a package{and_more(samples)}, most likely as a sample for its tests"
        yield Finding(
            "private-key", "note", samples[0], problem, "none, unless the package is yours", tuple(samples[1:])
        )
