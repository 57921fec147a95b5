"""Writes a folder that `packer build .` can run: a template, and the files that it uploads."""

import json
import shutil
from pathlib import Path
from typing import Any

from envkiln.image.archive import docker_archive, write_archive
from envkiln.ship.cloud.machine.contents import PROVISIONING
from envkiln.ship.cloud.machine.target import MachineBuild, PackerLaunch

REMOTE = "/var/tmp/envkiln"
"""The upload folder on the machine. It is not under /tmp, because it must survive the reboot."""

_RECONNECT = "30m"
_FIRST_WITHOUT_PLUGINS = (1, 10)


def command_of(step: str) -> str:
    return f"sudo bash {REMOTE}/steps/{step}.sh"


def write_template(
    build: MachineBuild, folder: Path, packer: tuple[int, ...], launch: PackerLaunch | None = None, *, with_images: bool
) -> None:
    upload = folder / "envkiln"
    shutil.copytree(PROVISIONING, upload, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)
    for name, text in build.contents.files.items():
        (upload / name).parent.mkdir(parents=True, exist_ok=True)
        (upload / name).write_text(text)
    (upload / "images").mkdir()
    for number, image in enumerate(build.contents.images if with_images else ()):
        write_archive(upload / "images" / f"{number:02}.tar", docker_archive(image.image, [image.tag]))
    settings = build.target.builder_settings(build, folder) | (launch.settings if launch else {})
    (folder / "image.pkr.json").write_text(json.dumps(_template(build, settings, packer), indent=2) + "\n")


def _template(build: MachineBuild, settings: dict[str, Any], packer: tuple[int, ...]) -> dict[str, Any]:
    target = build.target
    # If the builder has its own shutdown command, that command runs the seal step.
    steps = [*build.contents.steps, *(() if "shutdown_command" in settings else ["seal"])]
    upload = {"file": {"source": "envkiln", "destination": str(Path(REMOTE).parent)}}
    template = {
        "source": {target.builder: {target.machine.name: _literal(settings)}},
        "build": {
            "sources": [f"source.{target.builder}.{target.machine.name}"],
            "provisioner": [upload, *map(_provisioner, steps)],
        },
    }
    # Older versions of Packer refuse this block for a plugin that they bundle.
    plugins = {target.plugin: {"source": f"github.com/hashicorp/{target.plugin}", "version": "~> 1.1"}}
    return ({"packer": {"required_plugins": plugins}} if packer >= _FIRST_WITHOUT_PLUGINS else {}) | template


def _provisioner(step: str) -> dict[str, Any]:
    settings = {"inline": [f"echo 'step: {step}'", command_of(step)], "start_retry_timeout": _RECONNECT}
    return {"shell": settings | ({"expect_disconnect": True, "skip_clean": True} if step == "reboot" else {})}


def _literal(value: Any) -> Any:
    """Escape `${` and `%{` in all strings, since Packer treats every JSON string as a template. Drop None values."""
    if isinstance(value, dict):
        return {_literal(key): _literal(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", "$${").replace("%{", "%%{") if isinstance(value, str) else value
