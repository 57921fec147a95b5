"""The differences between Ubuntu and Debian that an edition's debian.yaml doesn't cover."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class UbuntuNames:
    """The packages that differ on Ubuntu. facts/ubuntu.yaml explains the fields."""

    stand_ins: dict[str, str]
    snaps: tuple[str, ...]


def is_ubuntu(os: str) -> bool:
    """Return whether `os` is Ubuntu, which starts from an official image. Debian is assembled from packages instead."""
    return os.startswith("ubuntu-")


def is_a_snap(package: str, os: str) -> bool:
    return is_ubuntu(os) and package in ubuntu_names().snaps


@cache
def ubuntu_names() -> UbuntuNames:
    return read_facts(Path(__file__).with_name("facts") / "ubuntu.yaml", UbuntuNames)
