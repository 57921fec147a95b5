"""Chooses the names by which a lock refers to conda channels."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import urlsplit

from envkiln.base.addresses import is_address
from envkiln.base.secrets import CONDA_TOKEN, without_credentials
from envkiln.model.lock import Lock

S = TypeVar("S", bound=str)

DEFAULT_CHANNEL = "conda-forge"
DEFAULT_INDEX = "default"
"""The entry in a spec's `indexes` that stands for the index that pip is configured to use on this host."""


def channel_name(channel: str) -> str:
    """Return the channel's name. For a URL, that is the last part of the path, unless that part could be a secret."""
    if not is_address(channel):
        return channel
    name = urlsplit(without_credentials(channel)).path.strip("/").rpartition("/")[2]
    ends_in_a_token = CONDA_TOKEN.search(without_credentials(channel))
    return "channel" if ends_in_a_token or name.startswith("$") else name


def channels_by_name(channels: Iterable[S]) -> dict[str, S]:
    """Return the channels by unique name, in their original order.

    If a URL's name is already taken, it gets a numeric suffix. A channel that was given by name always keeps that name.
    """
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
    """Return a spec's conda channels by name, plus the old names that the lock still uses after a URL changed."""
    named = channels_by_name(channels)
    return named | {was: named[now] for was, now in (lock.moved_channels if lock else {}).items() if now in named}
