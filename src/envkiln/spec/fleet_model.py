"""The keys of fleet.yaml. Its `gpus`, `instances` and `toolkits` extend cuda/catalog.yaml and have the same format."""

from typing import Annotated

from pydantic import Field

from envkiln.cuda.transport import NETWORKS
from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Line, Lines, Name, Section, matching, one_of
from envkiln.spec.language.model import Uses

Driver = Annotated[
    Text, matching(r"\d{3}(\.\d{1,4}){0,2}", "a driver's version", "write it as nvidia-smi does: 535.183.01")
]
Series = Annotated[Text, matching(r"\d{1,3}\.\d{1,2}", "a CUDA version", "write it as 12.4")]
Network = Annotated[Text, one_of("network", *NETWORKS)]
Glibc = Annotated[Text, matching(r"2\.\d{1,2}", "a version of glibc", "write it as `ldd --version` does: 2.28")]
ContainerToolkit = Annotated[
    Text, matching(r"\d{1,2}(\.\d{1,3}){1,2}", "a version", "write it as `nvidia-ctk --version` does: 1.18.2")
]
Sm = Annotated[Text, matching(r"[1-9]\d{1,2}", "an sm number", "write compute capability 8.6 as 86")]
Cpu = Annotated[Text, one_of("CPU architecture", "amd64", "x86_64", "arm64", "aarch64")]
Runtime = Annotated[
    Text, matching(r"[A-Za-z]+( \d{1,4}(\.\d{1,4})*)?", "a runtime", "write it as `docker`, or `docker 24.0`")
]


class NodeEntry(Section):
    gpu: Line | None = None
    instance: Line | None = None
    driver: Driver | None = None
    cpu: Cpu | None = None
    runtime: Runtime | None = None
    container_toolkit: ContainerToolkit | None = None
    network: Network | None = None
    glibc: Glibc | None = None
    uses: Uses = ()
    excused: Lines = Field((), alias="except")


class GpuEntry(Section):
    sm: Sm
    brand: Line | None = None
    last_driver: Driver | None = None
    cpu: Cpu | None = None


class InstanceEntry(Section):
    gpu: Line | None = None
    cpu: Cpu | None = None
    network: Network | None = None


class ToolkitEntry(Section):
    paired_driver: Driver
    lowest_driver: Driver | None = None
    sm: tuple[Sm, Sm]
    source: Line | None = None


class FleetFile(Section):
    nodes: dict[Name, NodeEntry]
    gpus: dict[Line, GpuEntry] | None = None
    instances: dict[Line, InstanceEntry] | None = None
    toolkits: dict[Series, ToolkitEntry] | None = None
