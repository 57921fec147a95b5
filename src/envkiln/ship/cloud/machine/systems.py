"""The operating systems that machines can have, and their vendors' repositories. systems.yaml explains the fields."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from envkiln.base.facts import read_facts


@dataclass(frozen=True)
class MachineSystem:
    id: str
    version: str
    codename: str
    user: str
    aws: str
    google: dict[str, str]
    filesystems: list[str]
    drivers: dict[str, dict[str, list[str]]]
    govcloud: str = ""
    components: str = ""
    only_driver_branch: int = 0


@dataclass(frozen=True)
class VendorRepository:
    address: str
    key: str


@dataclass(frozen=True)
class CloudFacts:
    systems: dict[str, MachineSystem]
    repositories: dict[str, VendorRepository]
    instance_types: dict[str, dict[str, str]]
    network_modules: dict[str, list[str]]


@cache
def cloud_facts() -> CloudFacts:
    return read_facts(Path(__file__).with_suffix(".yaml"), CloudFacts)
