"""Lists the licences that the package metadata in an image declares."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from envkiln.judge.scan.contents.components import Component
from envkiln.judge.scan.contents.of_image import is_condas
from envkiln.judge.scan.licences.spdx import PackageLicence


def licences_of_image(components: Sequence[Component]) -> Iterator[PackageLicence]:
    for one in components:
        if one.kind in ("pypi", "archive") and not is_condas(one):
            yield PackageLicence("pypi", canonicalize_name(one.name), one.version, tuple(one.licences))
        elif one.kind in ("deb", "conda"):
            yield PackageLicence("debian" if one.kind == "deb" else "conda", one.name, one.version, tuple(one.licences))
