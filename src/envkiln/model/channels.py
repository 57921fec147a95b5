"""How a lock names a conda channel."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import urlsplit

from envkiln.base.addresses import is_address
from envkiln.base.secrets import CONDA_TOKEN, without_credentials
from envkiln.model.lock import Lock

S = TypeVar("S", bound=str)

DEFAULT_CHANNEL = "conda-forge"
DEFAULT_INDEX = "default"
"""Among a spec's `indexes`, the one that this host's pip uses."""


def channel_name(channel: str) -> str:
    """The last part of its address, if it is given by one."""
    if not is_address(channel):
        return channel
    name = urlsplit(without_credentials(channel)).path.strip("/").rpartition("/")[2]
    ends_in_a_token = CONDA_TOKEN.search(without_credentials(channel))
    return "channel" if ends_in_a_token or name.startswith("$") else name


def channels_by_name(channels: Iterable[S]) -> dict[str, S]:
    """In their order. An address whose name is taken gets a number; a channel that is given by name keeps it."""
    channels = list(channels)
    taken = {channel for channel in channels if not is_address(channel)}
    named: dict[str, S] = {}
    for channel in channels:
        name, number = channel_name(channel), 1
        while is_address(channel) and (name in taken or name in named):
            number += 1
            name = f"{channel_name(channel)}-{number}"
        named[name] = channel
    return named


def channels_of_pins(channels: Iterable[S], lock: Lock | None) -> dict[str, S]:
    """By the names that a lock's pins have for them."""
    named = channels_by_name(channels)
    return named | {was: named[now] for was, now in (lock.moved_channels if lock else {}).items() if now in named}
