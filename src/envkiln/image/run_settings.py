"""Extracts an image's ports and health check for the release manifest, so that `use` needs no image or matrix."""

from envkiln.image.health import health_command
from envkiln.image.oci import Image
from envkiln.model.release import HealthProbe, RunSettings

_FIELDS = {"Interval": "interval_ns", "Timeout": "timeout_ns", "Retries": "retries"}


def run_settings(image: Image) -> RunSettings:
    settings, probe = image.settings, None
    if command := health_command(settings):
        given = {field: value for key, field in _FIELDS.items() if (value := settings["Healthcheck"].get(key))}
        probe = HealthProbe(command=tuple(command), **given)
    return RunSettings(ports=tuple(sorted(settings.get("ExposedPorts") or ())), healthcheck=probe)
