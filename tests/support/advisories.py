"""Made-up OSV records, and locks to match them with."""

import hashlib
import json
import zipfile
from datetime import UTC, datetime, timedelta

from envkiln.model.lock import CondaPackage, Deb, Distribution, Lock, PyPIPackage

HIGH = "CVSS:3.1/AV:N/AC:L/PR:L/UI:N/S:U/C:H/I:H/A:N"
MEDIUM = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N"
TODAY = datetime.now(UTC).date()


def days_ago(days):
    return f"{TODAY - timedelta(days)}T00:00:00Z"


def affected(name, events, ecosystem="PyPI", **more):
    """`events` is like "introduced 0 fixed 2.0"."""
    words = events.split()
    listed = [{kind: version} for kind, version in zip(words[::2], words[1::2], strict=True)]
    ranges = [{"type": "ECOSYSTEM", "events": listed}] if listed else []
    return {"package": {"ecosystem": ecosystem, "name": name}, "ranges": ranges, **more}


def record(id, *entries, cvss=None, **more):
    scores = {"severity": [{"type": "CVSS_V3", "score": cvss}]} if cvss else {}
    return {"id": id, "modified": days_ago(0), "affected": entries, **scores, **more}


def advisory(id, name, fixed=None, ecosystem="PyPI", **more):
    """About every version before `fixed`."""
    return record(id, affected(name, f"introduced 0 fixed {fixed}" if fixed else "introduced 0", ecosystem), **more)


def debian_cve(cve, source, fixed=None, urgency="not yet assigned", **more):
    """A CVE as OSV converts it from Debian's tracker: the score is NVD's, and the urgency is Debian's for a release."""
    events = f"introduced 0 fixed {fixed}" if fixed else "introduced 0"
    entry = affected(source, events, "Debian:12", ecosystem_specific={"urgency": urgency})
    return record(f"DEBIAN-{cve}", entry, upstream=[cve], **more)


def bulletin(id, source, fixed, *cves):
    """A DSA or DLA as OSV converts it: it has no rating, and names each CVE in two ways."""
    upstream = [name for cve in cves for name in (f"DEBIAN-{cve}", cve)]
    return advisory(id, source, fixed, "Debian:12", upstream=upstream, summary=f"{source} - security update")


def write_zip(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for one in records:
            archive.writestr(f"{one['id']}.json", json.dumps(one))
    return path


def wheel(name, version, **more):
    return PyPIPackage(name=name, version=version, file=f"{name}-{version}.whl", sha256=_hash(name), **more)


def conda(name, version, **more):
    fields = {"build": "0", "channel": "conda-forge", "subdir": "noarch", "sha256": _hash(name), "size": 1}
    return CondaPackage(name=name, version=version, **fields | more)


def provided(name, version, by):
    return Distribution(name=name, version=version, by=by)


def deb(name, version, source=None, **more):
    source = source or name
    path = f"pool/main/{source[: 4 if source.startswith('lib') else 1]}/{source}/{name}_1_amd64.deb"
    return Deb(name=name, version=version, **{"path": path, "sha256": _hash(name), "size": 1} | more)


def lock_with(**pins):
    return Lock(format=1, cell="made:py3.12-cpu", platform="linux/amd64", spec=_hash(""), os="debian-12", **pins)


def _hash(text):
    return hashlib.sha256(text.encode()).hexdigest()
