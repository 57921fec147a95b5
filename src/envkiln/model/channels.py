"""How a lock names a conda channel."""

from urllib.parse import urlsplit

from envkiln.base.secrets import without_credentials


def channel_name(channel: str) -> str:
    """What a lock calls a channel that may be given by its address."""
    return urlsplit(without_credentials(channel)).path.strip("/").rpartition("/")[2] if "://" in channel else channel
