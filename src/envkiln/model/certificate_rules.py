"""An edition's rules for `certificates`: where the programs of an image look for the authorities to trust."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CertificateRules:
    bundle: str
    """The one file with all that the image trusts."""
    other_system_bundles: tuple[str, ...]
    """Where other distributions have theirs. `bundle` is then a link to it."""
    anchors: str
    """The folder from which `update-ca-certificates` fills the bundle again."""
    other_anchors: tuple[str, ...]
    """Those of other distributions, which are used if the base has them."""
    variables: tuple[str, ...]
    """Each is set to `bundle`, unless the base or the spec sets it."""
    other_variables: tuple[str, ...]
    """These are never set. If a base names a file in any variable, that file gets the certificates too."""
    in_prefixes: dict[str, str]
    in_site_packages: dict[str, str]
    """Both give the bundles that packages bring, by the package's name."""
