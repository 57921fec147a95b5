"""Writes a `BuildFile` as a Dockerfile or an Apptainer definition. hpccm quotes nothing, so values are quoted first."""

import json
from typing import Any

import hpccm
from hpccm.primitives import baseimage, comment, copy, environment, label, raw, runscript, shell, user, workdir

from envkiln.image.health import health_command
from envkiln.ship.render.model import BuildFile, BuildMount, Env, Run, Stage
from envkiln.ship.render.quoting import assignments, for_definition, for_docker, one_line
from envkiln.spec.hpccm_adapter import hpccm_speaking
from envkiln.spec.language.healthcheck import Healthcheck

_NETRC = "--mount=type=secret,id=netrc,target=/root/.netrc"
_NEXT = " \\\n    "


def dockerfile(file: BuildFile) -> str:
    spec = file.spec
    with hpccm_speaking("DOCKER", file.platform):
        text = hpccm.Stage()
        text += comment(file.heading, reformat=False)
        text += raw(docker="\n".join(f'ARG {name}="{for_docker(image)}"' for name, image in file.images.items()))
        for stage in file.stages:
            text += _docker_stage(stage, file)
        text += label(metadata={f'"{for_docker(key)}"': f'"{for_docker(value)}"' for key, value in file.labels.items()})
        text += [workdir(directory=f'"{for_docker(spec.workdir)}"')] if spec.workdir else []
        text += [user(user=spec.user)] if spec.user else []
        text += [raw(docker=line) for line in _runtime_settings(file)]
        text += [raw(docker=f"CMD {json.dumps(list(file.command))}")] if file.command else []
        return f"{text}\n"


def _docker_stage(stage: Stage, file: BuildFile) -> list[Any]:
    parent = stage.parent.name if isinstance(stage.parent, Stage) else f"${{{stage.parent}}}"
    start = [baseimage(image=parent, _as=stage.name, _distro="ubuntu")]
    if file.spec.base and stage.parent == "BASE":
        start.append(user(user="root"))
    if any(isinstance(step, Run) and step.downloads for step in stage.steps):
        start += [raw(docker=f"ARG {name}") for name in file.arguments]
    return [_together(*start), *map(_docker_step, stage.steps)]


def _docker_step(step: Run | Env) -> Any:
    if isinstance(step, Env):
        return environment(variables=assignments(step, for_docker))
    flags = [
        f"--mount=type=bind,{f'from={mount.stage},' if mount.stage else ''}source={mount.source},target={mount.target}"
        for mount in step.mounts
    ]
    if step.downloads:
        flags.append(_NETRC)
    flags += [f"--mount=type=secret,id={name},required=true" for name in step.secrets]
    run = shell(commands=list(map(one_line, step.commands)), _arguments=_NEXT.join(flags) + _NEXT[:-1])
    return _together(comment(step.comment), run)


def definition(file: BuildFile) -> str:
    """Return the Apptainer definition.

    An Apptainer stage can't start from another, so each repeats its parents' steps.
    """
    with hpccm_speaking("SINGULARITY", file.platform):
        text = hpccm.Stage()
        text += comment(file.heading, reformat=False)
        mounted = {mount.stage for stage in file.stages for mount in _mounts(stage)}
        for stage in file.stages:
            if stage.name in mounted or stage is file.stages[-1]:
                text += _apptainer_stage(stage, file)
        text += shell(commands=[one_line(["rm", "-r", *(mount.target for mount in _mounts(file.stages[-1]))])])
        text += label(metadata=dict(file.labels))
        if file.command or file.entrypoint:
            start = f'{one_line(file.entrypoint)} "$@"' if file.entrypoint else '"$@"'
            text += runscript(commands=[f'[ "$#" -gt 0 ] || set -- {one_line(file.command)}', start], _args=False)
        return f"{text}\n"


def _apptainer_stage(stage: Stage, file: BuildFile) -> list[Any]:
    image, steps = _flattened(stage)
    arguments = file.arguments if steps else ()
    defaults = [f"{image}={file.images[image]}", *(f'{name}=""' for name in arguments)]
    start = baseimage(image=f"{{{{ {image} }}}}", _as=stage.name, _distro="ubuntu", _docker_env=bool(steps))
    parts = [start, raw(singularity="\n    ".join(["%arguments", *defaults]))]
    for origin in dict.fromkeys(mount.stage for mount in _mounts(stage)):
        parts.append(copy(files={m.source: m.target for m in _mounts(stage) if m.stage == origin}, _from=origin))
    if arguments:
        parts.append(shell(commands=[f'export {name}="{{{{ {name} }}}}"' for name in arguments], chdir=False))
    for step in steps:
        if isinstance(step, Env):
            parts.append(environment(variables=assignments(step, for_definition)))
        else:
            parts.append(_together(comment(step.comment), shell(commands=list(map(one_line, step.commands)))))
    return parts


def _flattened(stage: Stage) -> tuple[str, list[Run | Env]]:
    image, steps = _flattened(stage.parent) if isinstance(stage.parent, Stage) else (stage.parent, [])
    return image, [*steps, *stage.steps]


def _mounts(stage: Stage) -> list[BuildMount]:
    return list(dict.fromkeys(mount for step in _flattened(stage)[1] if isinstance(step, Run) for mount in step.mounts))


def _together(*primitives: Any) -> Any:
    group = hpccm.Stage(separator="\n")
    group += list(primitives)
    return group


def _healthcheck(check: Healthcheck) -> str:
    """Return the HEALTHCHECK line. Even a shell command uses the JSON form, since it may contain a line break."""
    words = health_command({"Healthcheck": check.as_setting})
    return " ".join(["HEALTHCHECK", *check.flags, f"CMD {json.dumps(words)}" if words else "NONE"])


def _runtime_settings(file: BuildFile) -> list[str]:
    spec = file.spec
    # Docker expands variables in VOLUME, so escape `$`.
    volumes = [folder.replace("$", r"\$") for folder in spec.volumes]
    return [
        *([f"EXPOSE {' '.join(spec.ports)}"] if spec.ports else []),
        *([f"VOLUME {json.dumps(volumes)}"] if spec.volumes else []),
        *([f"STOPSIGNAL {spec.stop_signal}"] if spec.stop_signal else []),
        *([_healthcheck(spec.healthcheck)] if spec.healthcheck else []),
        *([f"ENTRYPOINT {json.dumps(list(file.entrypoint))}"] if file.entrypoint is not None else []),
    ]
