"""The image under audit, wherever its layers lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from envkiln.archives.entry import Span
from envkiln.oci.image import Image


class Layer(NamedTuple):
    span: Span
    diff_id: str
    digest: str = ""
    """Of the bytes as they are stored. Docker's archives don't say."""


@dataclass(frozen=True)
class Subject:
    architecture: str
    env: Mapping[str, str]
    command: tuple[str, ...]
    """The entrypoint, or else the command."""
    layers: tuple[Layer, ...]

    @property
    def platform(self) -> str:
        return f"linux/{self.architecture}"

    @classmethod
    def of(cls, image: "Image | Subject") -> "Subject":
        if not isinstance(image, Image):
            return image
        layers = tuple(Layer(Span(each.path, each.size), each.diff_id, each.digest) for each in image.layers)
        return cls.configured(image.config, layers)

    @classmethod
    def configured(cls, config: Mapping[str, Any], layers: tuple[Layer, ...]) -> Self:
        settings = config.get("config") or {}
        env = {name: value for name, _, value in (line.partition("=") for line in settings.get("Env") or ())}
        command = tuple(map(str, settings.get("Entrypoint") or settings.get("Cmd") or ()))
        return cls(str(config["architecture"]), env, command, layers)
