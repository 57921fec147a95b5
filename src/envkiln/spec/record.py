"""Builds the copy of a spec that is stored in the image, without local paths, private URLs or credentials."""

import re
from collections.abc import Mapping
from typing import Any

from envkiln.base.addresses import is_address
from envkiln.base.secrets import without_credentials, without_passwords
from envkiln.model.channels import DEFAULT_INDEX
from envkiln.model.editions import Edition
from envkiln.spec.imported.lines.addresses import has_pytorchs_path
from envkiln.spec.language.document import Text
from envkiln.spec.language.source import Check, Source
from envkiln.spec.merge import Spec

_REQUEST = (
    *("apt", "conda", "exclude_newer", "as_of", "uses"),
    *("pip", "pip_constraints", "pip_dependencies_of", "pip_exclude", "pip_options", "pip_overrides"),
)


def recorded(spec: Spec, edition: Edition) -> dict[str, Any]:
    """Return the packages, sources, files and steps of a spec, as the JSON data that is stored in the image."""
    return {
        "os": "base" if spec.base else spec.os,
        "features": spec.features,
        "apt": sorted({*spec.feature_apt, *spec.apt}),
        "conda": sorted(spec.conda),
        "pip": sorted(set(spec.pip.wanted)),
        "sources": {name: _source(source, edition) for name, source in sorted(spec.sources.items())},
        "files": sorted([*spec.files, *spec.downloads]),
        "run": [_shell_text(step.script, edition) for step in spec.run],
    }


def recorded_settings(spec: Spec, edition: Edition) -> dict[str, Any]:
    """Return a spec's settings, such as `env`, `user` and `channels`, as the JSON data that is stored in the image.

    These are the keys that `recorded` omits. Empty values are left out.
    """
    settings = {
        "base_python": spec.base_python,
        "channels": [channel for channel in spec.channels if not is_address(channel)],
        "conda_cli": spec.conda_cli,
        "pip_options": _pip_options(spec) if edition.hands_down_requests else [],
        "pip_constraints": sorted(set(spec.pip.constraints)),
        "pip_dependencies_of": sorted(spec.pip_dependencies_of),
        "pip_overrides": sorted(set(spec.pip_overrides)),
        "pip_exclude": list(spec.pip_exclude),
        "exclude_newer": spec.exclude_newer,
        "as_of": spec.as_of,
        "from_pypi": sorted(spec.from_pypi),
        "env": _variables(spec.env, edition),
        "prepend": dict(sorted(spec.prepend.items())),
        "accounts": {
            name: account.model_dump(exclude_defaults=True) for name, account in sorted(spec.accounts.items())
        },
        "sm": sorted(spec.sm),
        "checks": {
            name: check.model_dump(exclude_defaults=True)
            for name, check in sorted(spec.checks.items())
            if _is_portable(check, edition)
        },
        "uses": spec.uses,
        "labels": _variables(spec.labels, edition),
        "workdir": spec.workdir,
        "user": spec.user,
        "command": [_without_hosts(word) for word in spec.command],
        "entrypoint": [_without_hosts(word) for word in spec.entrypoint or ()],
        "ports": spec.ports,
        "volumes": spec.volumes,
        "stop_signal": spec.stop_signal,
        "models": sorted(model.repo for model in spec.models),
        "certificates": sorted({named.as_path().name for named in spec.certificates}),
        "slim": spec.slim or None,
        "bytecode": spec.bytecode,
        "compression": spec.compression or (None if edition.compression else "gzip"),
    }
    return {key: value for key, value in settings.items() if value or value is False}


def recorded_request(spec: Spec, edition: Edition) -> dict[str, Any] | None:
    """Return the spec keys to store in a lock, so that another cell can inherit them by extending that lock.

    Changing any of them makes the lock stale. Return None for an edition whose locks don't store them.
    """
    if not edition.hands_down_requests:
        return None
    record = recorded(spec, edition) | recorded_settings(spec, edition)
    given = ((key, record[key]) for key in _REQUEST if record.get(key))
    return {key: str(value) if isinstance(value, str) else tuple(map(str, value)) for key, value in given}


def _pip_options(spec: Spec) -> list[str]:
    """Return the pip options that contain no URL or path.

    A private `--index-url` becomes `--no-index`, so that a child cell does not fall back to the default index.
    """
    pip, index = spec.pip, spec.replacing_index
    is_private = index and not has_pytorchs_path(index) and DEFAULT_INDEX not in spec.indexes
    kinds = {"--no-binary": pip.no_binary, "--only-binary": pip.only_binary}
    return [
        *([] if pip.uses_indexes and not is_private else ["--no-index"]),
        *(["--pre"] if pip.allows_prereleases else []),
        *(f"{option} {name.replace('*', ':all:')}" for option, names in kinds.items() for name in sorted(set(names))),
    ]


def _source(source: Source, edition: Edition) -> dict[str, object]:
    portable = {"git", "ref", "url", "sdist", "debian", "builder", "args", "script", "env", "prefix", "against"}
    portable |= {"replaces", "cuda"} if edition.records_settings else set()
    record: dict[str, Any] = source.model_dump(include=portable, exclude_defaults=True)
    is_detailed = edition.records_addresses
    for key in record.keys() & {"git", "url"}:
        record[key] = without_credentials(record[key]).rstrip("/").rpartition("/")[2] if is_detailed else None
    for name, value in record.get("env", {}).items():
        record["env"][name] = value if is_detailed and not edition.is_secret(name, value) else None
    if source.script:
        record["script"] = _shell_text(source.script, edition)
    if source.args:
        record["args"] = [_shell_text(argument, edition) for argument in source.args]
    return record


def _shell_text(text: str, edition: Edition) -> str:
    return without_passwords(text) if edition.records_addresses else _without_hosts(text)


def _is_portable(check: Check, edition: Edition) -> bool:
    """Return whether a check can be stored in the image unchanged, because it contains no host name or secret."""
    variables = {name: value for name, value in check.env.items() if value}
    return _without_hosts(check.script) == check.script and _variables(variables, edition) == variables


def _variables(variables: Mapping[Text, Text], edition: Edition) -> dict[str, str | None]:
    return {
        name: None if edition.is_secret(name, value) else _without_hosts(value)
        for name, value in sorted(variables.items())
    }


def _without_hosts(text: str) -> str:
    return re.sub(r"://(?!(?:localhost|127\.0\.0\.1)\b)[^\s'\"/][^\s'\"]*", "://…", without_passwords(text))
