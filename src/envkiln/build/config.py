"""An image's configuration: all that a runtime reads beside the layers."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from envkiln.archives.entry import EPOCH
from envkiln.layers.store import Layer
from envkiln.plan.environment import final_env
from envkiln.plan.recipes import Recipe
from envkiln.spec.cell import Cell

_CREATED = datetime.fromtimestamp(EPOCH, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def image_config(cell: Cell, layers: Sequence[tuple[Recipe, Layer]], activated: Mapping[str, str]) -> dict[str, Any]:
    spec = cell.spec
    labels = {"org.opencontainers.image.title": cell.name, "envkiln.reproducible": str(spec.is_reproducible).lower()}
    settings = {
        "Env": [f"{name}={value}" for name, value in final_env(cell, activated).items()],
        "Cmd": list(spec.command),
        "WorkingDir": spec.workdir,
        "User": spec.user,
        "Labels": labels | {str(name): str(value) for name, value in spec.labels.items()},
    }
    return {
        "created": _CREATED,
        "os": "linux",
        "architecture": cell.platform.architecture,
        "config": {key: value for key, value in settings.items() if value},
        "rootfs": {"type": "layers", "diff_ids": [layer.blob.diff_id for _, layer in layers]},
        "history": [{"created": _CREATED, "created_by": f"envkiln: {recipe.label}"} for recipe, _ in layers],
    }
