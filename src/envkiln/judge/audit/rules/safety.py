"""Finds variables that turn off a safety default for every program in the image."""

from collections.abc import Iterator
from typing import NamedTuple

from packaging.requirements import Requirement

from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity
from envkiln.spec.needs import is_within

IDS = ("unsafe-variable",)

_TORCH_LOAD = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
_SAFE_TORCH = Requirement("torch>=2.6.dev0")
_UNSET = f"`env: {{{_TORCH_LOAD}: 0}}`"
_UPGRADE = f"run `envkiln lock --upgrade` (trials will still resume); if your `env` or a base sets it, write {_UNSET}"
_ON, _OFF = ("1", "y", "yes", "true", "on"), ("0", "no", "false", "off")


class _Switch(NamedTuple):
    unsafe: tuple[str, ...]
    """The values that turn the protection off. Empty if any value does."""
    effect: str


_SWITCHES = {
    _TORCH_LOAD: _Switch(("1", "y", "yes", "true"), "`torch.load` runs any code that a checkpoint contains"),
    "HF_DATASETS_TRUST_REMOTE_CODE": _Switch(_ON, "loading a data set runs its author's code"),
    "RAY_AUTH_MODE": _Switch(("disabled",), "whoever reaches a Ray cluster can run code on it"),
    "CONDA_SSL_VERIFY": _Switch(_OFF, "conda accepts any server's certificate"),
    "MAMBA_SSL_VERIFY": _Switch(_OFF, "mamba accepts any server's certificate"),
    "NODE_TLS_REJECT_UNAUTHORIZED": _Switch(("0",), "Node.js accepts any server's certificate"),
    "GIT_SSL_NO_VERIFY": _Switch((), "git accepts any server's certificate"),
    "PIP_TRUSTED_HOST": _Switch((), "pip doesn't check those hosts' certificates"),
    "UV_INSECURE_HOST": _Switch((), "uv doesn't check those hosts' certificates"),
}


def findings(view: View) -> Iterator[Finding]:
    for name, switch in _SWITCHES.items():
        value = view.env.get(name, "").lower()
        if value in switch.unsafe or (value and not switch.unsafe):
            severity: Severity = "warning"
            fix = "remove it"
            if name == _TORCH_LOAD:
                severity = "error" if _has_safe_torch_load(view) else "warning"
                fix = _UPGRADE if view.is_ours else f"remove it (in a matrix: {_UNSET})"
            yield Finding("unsafe-variable", severity, f"ENV {name}", f"it is set, so {switch.effect}", fix)


def _has_safe_torch_load(view: View) -> bool:
    """Return whether the image has PyTorch 2.6 or later.

    Earlier versions run a checkpoint's code with or without the variable.
    """
    return any(one.name in ("torch", "pytorch") and is_within(one.version, _SAFE_TORCH) for one in view.packages)
