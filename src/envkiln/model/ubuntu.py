"""What sets Ubuntu apart from Debian, beyond its row in an edition's table."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class UbuntuNames:
    """facts/ubuntu.yaml explains each column."""

    stand_ins: dict[str, str]
    snaps: tuple[str, ...]


def is_ubuntu(os: str) -> bool:
    """Such a system starts from the image that its row names, where Debian is put together from packages."""
    return os.startswith("ubuntu-")


def is_a_snap(package: str, os: str) -> bool:
    return is_ubuntu(os) and package in ubuntu_names().snaps


@cache
def ubuntu_names() -> UbuntuNames:
    return read_facts(Path(__file__).with_name("facts") / "ubuntu.yaml", UbuntuNames)
