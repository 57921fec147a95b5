"""The only module that knows hpccm. It keeps its settings in globals and quotes nothing, so each use
sets them all, and every value reaches it quoted."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import hpccm
from hpccm import building_blocks
from hpccm.building_blocks.base import bb_base, bb_instructions
from hpccm.primitives import baseimage, comment, copy, environment, label, raw, runscript, shell, user, workdir

from envkiln.platforms import Platform
from envkiln.render.model import Env, Mount, Recipe, Run, Stage
from envkiln.render.quoting import assignments, for_definition, for_docker, one_line

_NETRC = "--mount=type=secret,id=netrc,target=/root/.netrc"
_NEXT = " \\\n    "


def dockerfile(recipe: Recipe) -> str:
    with _speaking("DOCKER", recipe.platform):
        text = hpccm.Stage()
        text += comment(recipe.heading, reformat=False)
        text += raw(docker="\n".join(f'ARG {name}="{for_docker(image)}"' for name, image in recipe.images.items()))
        for stage in recipe.stages:
            text += _docker_stage(stage, recipe)
        text += label(metadata={f'"{for_docker(key)}"': f'"{for_docker(each)}"' for key, each in recipe.labels.items()})
        text += [workdir(directory=f'"{for_docker(recipe.workdir)}"')] if recipe.workdir else []
        text += [user(user=recipe.user)] if recipe.user else []
        text += [raw(docker=f"CMD {json.dumps(list(recipe.command))}")] if recipe.command else []
        return f"{text}\n"


def _docker_stage(stage: Stage, recipe: Recipe) -> list[Any]:
    parent = stage.parent.name if isinstance(stage.parent, Stage) else f"${{{stage.parent}}}"
    start = [baseimage(image=parent, _as=stage.name, _distro="ubuntu")]
    start += [user(user="root")] * (recipe.has_foreign_base and stage.parent == "BASE")
    if any(isinstance(step, Run) and step.downloads for step in stage.steps):
        start += [raw(docker=f"ARG {name}") for name in recipe.arguments]
    return [_together(*start), *map(_docker_step, stage.steps)]


def _docker_step(step: Run | Env) -> Any:
    if isinstance(step, Env):
        return environment(variables=assignments(step, for_docker))
    flags = [
        f"--mount=type=bind,{f'from={each.stage},' if each.stage else ''}source={each.source},target={each.target}"
        for each in step.mounts
    ] + [_NETRC] * step.downloads
    run = shell(commands=list(map(one_line, step.commands)), _arguments=_NEXT.join(flags) + _NEXT[:-1])
    return _together(comment(step.comment), run)


def definition(recipe: Recipe) -> str:
    """No Apptainer stage can start from another, so each repeats its parents' steps."""
    with _speaking("SINGULARITY", recipe.platform):
        text = hpccm.Stage()
        text += comment(recipe.heading, reformat=False)
        mounted = {mount.stage for stage in recipe.stages for mount in _mounts(stage)}
        for stage in recipe.stages:
            if stage.name in mounted or stage is recipe.stages[-1]:
                text += _apptainer_stage(stage, recipe)
        text += shell(commands=[one_line(["rm", "-r", *(each.target for each in _mounts(recipe.stages[-1]))])])
        text += label(metadata=dict(recipe.labels))
        if recipe.command:
            text += runscript(commands=[f'[ "$#" -gt 0 ] || set -- {one_line(recipe.command)}', '"$@"'], _args=False)
        return f"{text}\n"


def _apptainer_stage(stage: Stage, recipe: Recipe) -> list[Any]:
    image, steps = _flattened(stage)
    arguments = recipe.arguments if steps else ()
    defaults = [f"{image}={recipe.images[image]}", *(f'{name}=""' for name in arguments)]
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


def _mounts(stage: Stage) -> list[Mount]:
    return list(dict.fromkeys(mount for step in _flattened(stage)[1] if isinstance(step, Run) for mount in step.mounts))


def _together(*primitives: Any) -> Any:
    group = hpccm.Stage(separator="\n")
    group += list(primitives)
    return group


def block_names() -> list[str]:
    found = inspect.getmembers(building_blocks, inspect.isclass)
    return [name for name, each in found if issubclass(each, bb_base)]


def block_options(name: str) -> set[str]:
    """Those that a block documents or reads; it would ignore any other. `with_*` stands for a family."""
    kinds = getattr(building_blocks, name).__mro__
    read = re.findall(r"kwargs\.(?:get|pop)\(\s*'([a-z]\w*)'", "".join(map(inspect.getsource, kinds[:-1])))
    documented = re.findall(r"^\s*([a-z]\w*)(?:\[=ARG\])?: ", kinds[0].__doc__, re.MULTILINE)
    return {re.sub("_[A-Z]+$", "_*", option) for option in [*read, *documented]}


def block_script(name: str, options: Mapping[str, Any], platform: Platform, distro: str) -> tuple[str, dict[str, str]]:
    """A building block as bash, and the variables that it means the image to have."""
    with _speaking("BASH", platform):
        hpccm.config.set_linux_distro(distro)
        block = getattr(building_blocks, name)(**options)
        parts = list(_primitives(block))
        if any(isinstance(part, copy) for part in parts):
            raise RuntimeError("it would copy a local file, which a step can't")
        exports = "\n".join(str(part) for part in parts if isinstance(part, environment))
        # `ofed` asks apt for Ubuntu's release by name, which Debian's apt doesn't know.
        script = re.sub(r"(?<=--no-install-recommends) -t [a-z]+", "", str(block))
        return script, dict(re.findall(r"^export (\w+)=(.*)$", exports, re.MULTILINE))


def _primitives(part: Any) -> Iterator[Any]:
    if isinstance(part, bb_instructions):
        for index in range(len(part)):
            yield from _primitives(part[index])
    else:
        yield part


@contextmanager
def _speaking(language: str, platform: Platform) -> Iterator[None]:
    """Leaves hpccm as it was, for a program that uses it beside us."""
    before = {name: value for name, value in vars(hpccm.config).items() if name.startswith("g_")}
    hpccm.config.g_ctype = hpccm.container_type[language]
    hpccm.config.set_cpu_architecture(platform.machine)
    hpccm.config.set_cpu_target(None)
    hpccm.config.set_working_directory("/var/tmp")
    # Told of an older one, hpccm drops every stage but the first.
    hpccm.config.set_singularity_version("3.6")
    try:
        yield
    finally:
        vars(hpccm.config).update(before)
