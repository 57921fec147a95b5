"""Makes the layer that contains an image's single CA bundle, and points every program to that bundle."""

import hashlib
import json
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count
from pathlib import PurePosixPath

from envkiln.base.archives.entry import Entry, Tree, file, link
from envkiln.base.archives.trees import resolved, stacked, through_links
from envkiln.base.x509 import pem_blocks, pem_of
from envkiln.layers.job import Job, LayerFiles
from envkiln.plan.certificates import CERTIFI_HOOK, BundleLinks, TrustedCertificates


def make_bundle_links(recipe: BundleLinks, _job: Job) -> LayerFiles:
    return LayerFiles({recipe.label: _links(recipe)})


def make_trusted_certificates(recipe: TrustedCertificates, job: Job) -> LayerFiles:
    below = stacked(job.lower.unpacked(lower).tree for lower in recipe.below)
    store = _TrustStore(recipe, below)
    hook, module = job.edition.text(CERTIFI_HOOK), PurePosixPath(CERTIFI_HOOK).stem
    hook = hook.replace('BUNDLE = ""', f"BUNDLE = {json.dumps(recipe.rules.bundle)}")
    tree = store.other_bundles() | store.system_files() | _links(recipe)
    tree[f"{recipe.site_packages[1:]}/{module}.py"] = file(hook.encode())
    tree[f"{recipe.site_packages[1:]}/{module}.pth"] = file(f"import {module}\n".encode())
    return LayerFiles({recipe.label: through_links(tree, below)})


def _links(recipe: BundleLinks) -> Tree:
    return {path[1:]: link(recipe.rules.bundle) for path in recipe.links}


@dataclass(frozen=True)
class _TrustStore:
    """A writer of the files that `update-ca-certificates` would create. A base or slim image may lack that program."""

    recipe: TrustedCertificates
    below: Tree

    @property
    def _added(self) -> list[bytes]:
        return [one.der for one in self.recipe.certificates]

    def system_files(self) -> Tree:
        recipe, rules = self.recipe, self.recipe.rules
        bundles = list(self._files([rules.bundle, *rules.other_system_bundles]))
        path, old = bundles[0] if bundles else (resolved(rules.bundle, self.below), file(b""))
        known = {*_certificates_in(old), *self._added}
        roots = sorted(
            {der for _, entry in self._files(recipe.pythons_bundles) for der in _certificates_in(entry)} - known
        )
        tree = {one: _with_added(entry, [*roots, *self._added]) for one, entry in bundles or [(path, old)]}
        if resolved(rules.bundle, self.below) != path:
            tree[rules.bundle[1:]] = link(f"/{path}")
        folders = [rules.anchors, *(one for one in rules.other_anchors if resolved(one, self.below) in self.below)]
        for kind, ders in (("envkiln", self._added), ("envkiln-public", roots)):
            tree |= {f"{one[1:]}/{_name(kind, der)}.crt": file(pem_of(der)) for one in folders for der in ders}
        return tree | self._by_subject()

    def other_bundles(self) -> Tree:
        """Return the base image's other CA bundles with our certificates appended, keeping any private CAs in them."""
        rules = self.recipe.rules
        endings = tuple(f"/{path}" for path in (*rules.in_prefixes.values(), *rules.in_site_packages.values()))
        found = [*self.recipe.named_bundles, *(path for path in self.below if path.endswith(endings))]
        return {path: _with_added(entry, self._added) for path, entry in self._files(found)}

    def _by_subject(self) -> Tree:
        """Return the subject-hash symlinks that OpenSSL uses to look up a certificate in a folder."""
        recipe, tree = self.recipe, Tree()
        folder = resolved(posixpath.dirname(recipe.rules.bundle), self.below)
        for certificate in recipe.certificates:
            name = _name("envkiln", certificate.der)
            if (path := f"{folder}/{name}.pem") not in self.below:
                tree[path] = link(f"{recipe.rules.anchors}/{name}.crt")
                places = (f"{folder}/{certificate.subject_hash}.{number}" for number in count())
                tree[next(one for one in places if one not in self.below and one not in tree)] = link(f"{name}.pem")
        return tree

    def _files(self, paths: Iterable[str]) -> Iterator[tuple[str, Entry]]:
        for path in dict.fromkeys(resolved(path, self.below) for path in paths):
            if (entry := self.below.get(path)) and entry.kind == "file":
                yield path, entry


def _name(kind: str, der: bytes) -> str:
    return f"{kind}-{hashlib.sha256(der).hexdigest()[:16]}"


def _certificates_in(bundle: Entry) -> set[bytes]:
    blocks = pem_blocks(bundle.read().decode(errors="replace"))
    return {block.der for block in blocks if block.label == "CERTIFICATE" and block.der}


def _with_added(bundle: Entry, certificates: Iterable[bytes]) -> Entry:
    old, held = bundle.read(), _certificates_in(bundle)
    gap = b"\n" if old and not old.endswith(b"\n") else b""
    return replace(bundle, data=old + gap + b"".join(pem_of(der) for der in certificates if der not in held))
