"""An edition's rules for `certificates`: where the programs in an image look for trusted certificate authorities."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CertificateRules:
    bundle: str
    """The path of the file that contains every certificate that the image trusts."""
    other_system_bundles: tuple[str, ...]
    """The paths at which other distributions keep their bundle.

    On such a base image, `bundle` is a link to that file.
    """
    anchors: str
    """The folder of certificates from which `update-ca-certificates` regenerates the bundle."""
    other_anchors: tuple[str, ...]
    """The equivalents of `anchors` in other distributions. Each is used if the base image has it."""
    variables: tuple[str, ...]
    """The environment variables that are set to `bundle`, unless the base image or the spec already sets them."""
    other_variables: tuple[str, ...]
    """The environment variables that envkiln never sets.

    If a base image points one of these, or one of `variables`, at a file, the certificates are added to that file too.
    """
    in_prefixes: dict[str, str]
    """The bundles that packages ship, by package name, as paths relative to a conda prefix."""
    in_site_packages: dict[str, str]
    """The bundles that packages ship, by package name, as paths relative to site-packages."""
