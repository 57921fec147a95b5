"""Package URLs (purls), by which scanners and advisories identify packages."""

from urllib.parse import quote

from packaging.utils import canonicalize_name

from envkiln.model.lock import CondaPackage, Deb, DebianFile, HubFile, Input, PyPIPackage


def purl(kind: str, name: str, version: str | None, **qualifiers: str) -> str:
    query = "&".join(f"{key}={quote(value, safe=':')}" for key, value in sorted(qualifiers.items()) if value)
    return f"pkg:{kind}/{quote(name)}" + (f"@{quote(version, safe=':')}" if version else "") + (query and f"?{query}")


def pypi_purl(name: str, version: str) -> str:
    return purl("pypi", canonicalize_name(name), version)


def input_purl(pinned: Input) -> str:
    match pinned:
        case DebianFile():
            architecture = pinned.architecture if isinstance(pinned, Deb) else "source"
            kind = "deb" if pinned.archive == "base" else f"deb/{pinned.archive.partition('-')[0]}"
            return purl(kind, pinned.name, pinned.version, arch=architecture)
        case CondaPackage():
            place = {"channel": pinned.channel, "subdir": pinned.subdir, "type": pinned.suffix.removeprefix(".")}
            return purl("conda", pinned.name, pinned.version, build=pinned.build, **place)
        case PyPIPackage():
            return pypi_purl(pinned.name, pinned.version)
        case HubFile():
            return f"{purl('huggingface', pinned.repo, pinned.commit)}#{quote(pinned.path)}"
    return purl("generic", pinned.file, None, checksum=f"sha256:{pinned.sha256}")
