"""What the words on the command line mean."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from envkiln.audit.subject import Subject
from envkiln.audit.targets import is_local, open_local
from envkiln.errors import InputError, shown, suggest
from envkiln.fleet.nodes import Fleet, fleet_beside, fleet_path
from envkiln.platforms import host_platform
from envkiln.project import Project
from envkiln.spec.select import Selection


def chosen_images(project: Project, targets: Sequence[str], platform: str | None) -> list[tuple[str, Subject]]:
    """A cell's name has no slash, and a registry reference must have one, so that a typo pulls nothing."""
    images = [] if targets else list(_built(project, [], platform))
    for target in targets:
        if is_local(target):
            images.append((target, open_local(target, platform)))
        elif "/" in target:
            images.append((target, _pulled(project, target.removeprefix("docker://"), platform)))
        else:
            images += _built(project, [target], platform)
    return images


def chosen_fleet(project: Project, names: Sequence[str]) -> Fleet | None:
    fleet = fleet_beside(project.matrix)
    if not names:
        return fleet
    if not fleet:
        raise InputError(f"--node needs {shown(fleet_path(project.matrix))}", hint="describe the node types there")
    for name in names:
        if name not in (known := [node.name for node in fleet.nodes]):
            raise InputError(f"no node type is called '{name}'", hint=suggest(name, known))
    return replace(fleet, nodes=tuple(replace(node, excused=()) for node in fleet.nodes if node.name in names))


def _built(project: Project, names: list[str], platform: str | None) -> Iterator[tuple[str, Subject]]:
    try:
        cells = project.cells(Selection(names, platform=platform))
    except InputError as error:
        if names and (":" in names[0] or not project.matrix.exists()):
            error.hint += f" (an image on Docker Hub is written docker.io/library/{names[0]})"
        raise
    built = [cell for cell in cells if project.layout.get(cell.name, cell.platform.name)]
    for cell in built or cells[:1]:
        yield cell.name, Subject.of(project.last_image(cell))
    for cell in cells:
        if cell not in built:
            project.reporter.note(f"not audited: {cell.name} for {cell.platform} is not built")


def _pulled(project: Project, reference: str, platform: str | None) -> Subject:
    from envkiln.fetch.registry import read_image

    with project.cache.in_use(), project.reporter.task("pull the image"):
        return Subject.of(read_image(reference, platform or host_platform().name, project.cache))
