"""Checks that the image's TLS clients have certificate authorities to trust."""

import posixpath
from collections.abc import Iterator

from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding

IDS = ("no-certificates", "untrusted-authority")

_BUNDLES = (
    *("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"),
    *("/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem", "/usr/lib/ssl/cert.pem"),
)
_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_ANCHORS = "/usr/local/share/ca-certificates"
_OWN_BUNDLES = {"/certifi/cacert.pem": "REQUESTS_CA_BUNDLE", "/ssl/cacert.pem": "SSL_CERT_FILE"}
"""The path endings of CA bundles that packages bring, each with the variable that overrides that bundle."""
_KEY = "certificates: [FILE]"
_CLIENTS = ("python3", "python", "curl", "wget", "git")


def findings(view: View) -> Iterator[Finding]:
    yield from _missing_bundles(view)
    anchors = [f"{_ANCHORS}/{name}" for name in view.tree.names_in(_ANCHORS) if name.endswith(".crt")]
    if listed := [path for path in anchors if posixpath.basename(path).startswith("envkiln-")]:
        yield from _variables_that_hide(view, listed)
    elif anchors:
        yield from _added_by_hand(view, anchors[0])


def _variables_that_hide(view: View, anchors: list[str]) -> Iterator[Finding]:
    """Yield a finding for each variable, such as SSL_CERT_FILE, whose CA bundle lacks the cell's `certificates`.

    envkiln adds those certificates to each bundle that the base image names, but can't add them to a file from a later
    layer.
    """
    reached = {path for scan in view.scans if not scan.keys().isdisjoint(anchors) for path in scan}
    for name in _VARIABLES:
        if (path := view.tree.resolve(view.env.get(name) or _BUNDLES[0])) and path not in reached:
            problem = f"it names {view.env.get(name, path)}, to which `certificates` were not added"
            fix = "remove it from `env`, and list that file under `certificates`"
            yield Finding("untrusted-authority", "warning", f"ENV {name}", problem, fix)


def _added_by_hand(view: View, anchor: str) -> Iterator[Finding]:
    unset = tuple(ending for ending, variable in _OWN_BUNDLES.items() if not view.env.get(variable))
    if own := [path for path, file in view.tree.files.items() if path.endswith(unset) and file.kind == "file"]:
        problem = f"only system programs trust this authority: `update-ca-certificates` doesn't update {own[0]}"
        fix = view.fix(_KEY, f"set SSL_CERT_FILE and REQUESTS_CA_BUNDLE to {_BUNDLES[0]}")
        yield Finding("untrusted-authority", "warning", anchor, problem, fix)


def _missing_bundles(view: View) -> Iterator[Finding]:
    def has(path: str) -> bool:
        return bool((file := view.tree.file(path)) and file.size)

    for name in (name for name in _VARIABLES if view.env.get(name) and not has(view.env[name])):
        problem = f"it names {view.env[name]}, which is missing or empty: unless that is mounted, TLS will fail"
        fix = f"unset it and add `{_KEY}`" if view.is_ours else view.fix(_KEY, "copy the file in, or unset it")
        yield Finding("no-certificates", "warning", f"ENV {name}", problem, fix)
    if any(map(has, (*_BUNDLES, view.env.get("SSL_CERT_FILE", "/")))):
        return
    libraries = (path for name, paths in view.by_name.items() if name.startswith("libssl.so") for path in paths)
    clients = [*filter(None, map(view.on_path, _CLIENTS)), *libraries]
    # conda's OpenSSL has its own CA bundle.
    own = [f"{prefix}/" for prefix in view.conda_prefixes if has(f"{prefix}/ssl/cacert.pem")]
    if lost := [path for path in clients if not path.startswith(tuple(own)) and "-packages/" not in path]:
        problem = f"there are no CA certificates: every TLS connection of {lost[0]} will fail to verify"
        fix = view.fix("apt: [ca-certificates]", "install ca-certificates")
        yield Finding("no-certificates", "warning", _BUNDLES[0], problem, fix)
