"""Builds an image's OCI config: the command, variables, labels and other settings that a runtime reads."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from envkiln.base.archives.entry import EPOCH
from envkiln.image.build_labels import unlabelled
from envkiln.image.labels import REPRODUCIBLE, TITLE, USES
from envkiln.image.oci import Image
from envkiln.layers.cached import CachedLayer
from envkiln.model.lock import Lock
from envkiln.plan.environment import final_env
from envkiln.plan.recipes import BaseLayer, Recipe
from envkiln.plan.references import as_meant
from envkiln.spec.cell import Cell

_CREATED = datetime.fromtimestamp(EPOCH, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def image_config(
    cell: Cell,
    lock: Lock,
    base: Image | None,
    layers: Sequence[tuple[Recipe, CachedLayer]],
    activated: Mapping[str, str],
) -> dict[str, Any]:
    spec = cell.spec
    # Drop the parent's build labels, such as its commit, since they don't describe this image.
    inherited: dict[str, Any] = dict(unlabelled(base).settings) if base else {"Cmd": ["/bin/bash"]}
    if spec.entrypoint is not None:
        # As in a Dockerfile, a new entrypoint discards the inherited command, which was meant for the old one.
        inherited = {
            key: value
            for key, value in inherited.items()
            if key not in ("Entrypoint", *(["Cmd"] if spec.entrypoint else []))
        }
    labels = {TITLE: cell.name, REPRODUCIBLE: str(cell.is_reproducible).lower()}
    labels |= {USES: " ".join(spec.uses)} if spec.uses else {}
    settings: dict[str, Any] = {
        "Env": [
            f"{name}={value}" for name, value in final_env(cell, base.env if base else {}, activated, lock).items()
        ],
        "Cmd": list(spec.command),
        "Entrypoint": list(spec.entrypoint or ()),
        "ExposedPorts": (inherited.get("ExposedPorts") or {}) | {port: {} for port in spec.ports},
        "Volumes": (inherited.get("Volumes") or {}) | {folder: {} for folder in spec.volumes},
        "StopSignal": spec.stop_signal,
        "Healthcheck": spec.healthcheck and spec.healthcheck.as_setting,
        "WorkingDir": spec.workdir,
        "User": spec.user,
        "Labels": {**(inherited.get("Labels") or {}), **labels, **as_meant(spec.labels, cell.rules)},
    }
    config = inherited | {key: value for key, value in settings.items() if value}
    if system := cell.rules.ordinary_system:
        entrypoint, command = system.with_init(config.get("Entrypoint") or (), config.get("Cmd") or ())
        config |= {key: words for key, words in (("Entrypoint", entrypoint), ("Cmd", command)) if words}
    history = list(base.config.get("history") or ()) if base else []
    own = (recipe for recipe, _ in layers if not (history and isinstance(recipe, BaseLayer)))
    return {
        "created": _CREATED,
        "os": "linux",
        "architecture": cell.platform.architecture,
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer.blob.diff_id for _, layer in layers]},
        "history": history + [{"created": _CREATED, "created_by": f"envkiln: {recipe.label}"} for recipe in own],
    }
