"""Plans the layer that adds trusted certificate authorities to an image. docs/guides/networks.md has the reasons."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from envkiln.base.versions import series
from envkiln.base.x509 import Certificate, content_hash
from envkiln.model.certificate_rules import CertificateRules
from envkiln.model.lock import CondaPackage, Lock, Package
from envkiln.model.paths import CONDA_CLI_PREFIX
from envkiln.plan.packages import python_of
from envkiln.plan.recipes import BaseLayer, PackageLayer, Recipe, Stack
from envkiln.plan.slim_choice import without_slimmed_conda
from envkiln.plan.system import System
from envkiln.spec.cell import Cell
from envkiln.spec.certificates import CertificateFile

CERTIFI_HOOK = "templates/envkiln_certifi.py"
_LABEL = "certificates"
_MAY_HOLD_BUNDLES = re.compile(
    rf"envkiln: ({_LABEL}|base layer \d+|debian-\d+|what \S+ lacks|Debian packages.*|run step \d+"
    r"|files(: (accounts and settings|(small )?data( \d+/\d+)?))?)"
)
"""Labels of the layers that may contain CA bundles. Before a parent's layer is downloaded, only its label is known."""


@dataclass(frozen=True, eq=False)
class BundleLinks(Recipe):
    """A layer that replaces packages' own CA bundles, such as certifi's, with symlinks to the image's bundle."""

    kind = "BundleLinks"
    rules: CertificateRules
    links: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class TrustedCertificates(BundleLinks):
    """A layer with the image's CA bundle, including the cell's `certificates`, and the symlinks to that bundle.

    It also has each certificate as a file, so that `update-ca-certificates` keeps it when it regenerates the bundle.
    """

    kind = "TrustedCertificates"
    certificates: tuple[Certificate, ...] = field(compare=False)
    content: str
    """The hash of `certificates`."""
    site_packages: str
    pythons_bundles: tuple[str, ...]
    """The paths of Python's own bundles of public roots, which are merged in because Debian's bundle may be older.

    A pinned certifi is not in `below`, so the distrusted roots of an old version are not copied.
    """
    named_bundles: tuple[str, ...]
    """The bundle paths that the base image's environment variables point to."""
    below: Stack
    """The layers that may contain bundles. The large layers of packages are excluded."""

    @property
    def beneath(self) -> Stack:
        return self.below

    @property
    def scripts(self) -> tuple[str, ...]:
        return (CERTIFI_HOOK,)


def plan_certificates(cell: Cell, lock: Lock, files: Sequence[CertificateFile], system: System, debian: Stack) -> Stack:
    """Return the cell's certificate layer, if it needs one. It goes above the packages, and below files and steps.

    `debian` is the stack of system layers with all of the cell's Debian packages.
    """
    if not cell.has_certificates:
        return ()
    if not (rules := cell.rules.certificates):
        cause = f"has `certificates`, which its lock's edition {cell.edition} doesn't support"
        raise cell.error(cause, hint="run `envkiln lock --upgrade`", at=next(iter(cell.spec.certificates), None))
    lock = without_slimmed_conda(cell, lock)
    if not files:
        # The parent already has the bundle and the links for its packages, so link only this cell's new packages.
        inherited = system.inherited
        links = tuple(_bundles(cell, lock, rules, lambda package: not (inherited and inherited.has(package))))
        return (BundleLinks(_LABEL, cell.rules, rules, links),) if links else ()
    python = python_of(cell, lock)
    site_packages = f"{python.prefix}/{python.site_packages}"
    certificates = tuple(sorted({one for file in files for one in file.certificates}))
    roots = tuple(package for package in lock.conda if package.name in rules.in_prefixes and not package.replaced_by)
    tool = PackageLayer("conda's public roots", cell.rules, roots, None, cell.conda_prefix, ships=False)
    own = [f"{prefix}/{path}" for prefix in (python.prefix, cell.conda_prefix) for path in rules.in_prefixes.values()]
    own.append(f"{site_packages}/{rules.in_site_packages['certifi']}")
    recipe = TrustedCertificates(
        _LABEL,
        cell.rules,
        rules,
        links=tuple(_bundles(cell, lock, rules, lambda _: True)),
        certificates=certificates,
        content=content_hash(certificates),
        site_packages=site_packages,
        pythons_bundles=tuple(dict.fromkeys(own)),
        named_bundles=tuple(filter(None, map(system.env.get, (*rules.variables, *rules.other_variables)))),
        below=(*([tool] if roots else []), *_without_inherited_bulk(system, debian)),
    )
    return (recipe,)


def _bundles(cell: Cell, lock: Lock, rules: CertificateRules, is_meant: Callable[[Package], bool]) -> Iterator[str]:
    python = python_of(cell, lock)
    places: list[tuple[Sequence[Package], str, str]] = [
        ([*lock.conda, *lock.pypi], cell.conda_prefix, f"{python.prefix}/{python.site_packages}")
    ]
    for own in (package for package in lock.conda_cli if package.name == "python"):
        folder = own.site_packages or f"lib/python{series(own.version)}/site-packages"
        places.append((lock.conda_cli, CONDA_CLI_PREFIX, f"{CONDA_CLI_PREFIX}/{folder}"))
    for packages, prefix, site_packages in places:
        for package in (package for package in packages if not package.replaced_by and is_meant(package)):
            if isinstance(package, CondaPackage) and (path := rules.in_prefixes.get(package.name)):
                yield f"{prefix}/{path}"
            elif path := rules.in_site_packages.get(package.name):
                yield f"{site_packages}/{path}"


def _without_inherited_bulk(system: System, debian: Stack) -> Stack:
    """Return the system layers `debian` without the parent image's layers of packages, code and models.

    Making the certificate layer would otherwise download them.
    """
    labels, inherited = system.inherited_origins, [layer for layer in debian if isinstance(layer, BaseLayer)]
    if len(labels) != len(inherited):
        return debian
    bulk = {
        layer
        for layer, label in zip(inherited, labels, strict=True)
        if label.startswith("envkiln: ") and not _MAY_HOLD_BUNDLES.fullmatch(label)
    }
    return tuple(layer for layer in debian if layer not in bulk)
