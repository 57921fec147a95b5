"""One interface for storing files by name in a folder, in S3 or in Google Cloud Storage."""

import re
from importlib import import_module
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.installing import install_hint
from envkiln.base.secrets import redacted
from envkiln.store.buckets.bucket import Bucket, Damaged, Stored
from envkiln.store.buckets.folder import Folder

__all__ = ["Bucket", "Damaged", "Folder", "Stored", "open_bucket"]

_SERVICES = {"s3": "s3", "gs": "gcs"}
"""The module for each URL scheme. The pip extra that installs its library has the same name."""
_HINT = "write s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder"


def open_bucket(address: str) -> Bucket:
    """Return the bucket for s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or a folder, without contacting it yet."""
    if address and not re.match(r"\w+:/|(s3|gs):", address.strip()):
        return Folder(Path(address).expanduser())
    parts = re.fullmatch(r"(\w+)://([\w.-]+)(?:/(.*))?", address.strip(), re.ASCII)
    if not parts or not (service := _SERVICES.get(parts[1].lower())):
        raise InputError(f"'{redacted(address)}' is not a bucket", hint=_HINT)
    try:
        module = import_module(f"{__name__}.{service}")
    except ImportError as error:
        cause = f"{parts[1]}:// needs a library that is not installed ({error})"
        raise EnvkilnError(cause, hint=install_hint(f"envkiln[{service}]")) from None
    bucket: Bucket = module.connect(parts[2], "".join(f"{name}/" for name in (parts[3] or "").split("/") if name))
    return bucket
