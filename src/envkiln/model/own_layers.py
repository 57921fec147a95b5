"""An edition's rules for dividing the user's own files into layers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileGroup:
    from_bytes: int
    layer_bytes: int
    most_layers: int


@dataclass(frozen=True)
class StandInRules:
    build_requirements: tuple[str, ...]
    setup_imports: tuple[str, ...]
    own_build_code: str
    setup_does_more: str
    read_by_backends: str


@dataclass(frozen=True)
class OwnLayerRules:
    """The `own_layers` table of an edition. files/editions/3/own_layers.yaml explains the fields."""

    large_bytes: int
    most_large_layers: int
    groups: dict[str, FileGroup]
    code_suffixes: tuple[str, ...]
    growth_by_bytecode: int
    one_layer_bytes: int
    most_layers: int
    bulk_level: int
    stored_above: float
    read_by_the_state: tuple[str, ...]
    edited_by_the_state: tuple[str, ...]
    stand_ins: StandInRules
