"""Plans all the layers of a cell, lowest first. A node must pull again every layer above the first that changed."""

from envkiln.image.oci import Image
from envkiln.model.lock import Lock
from envkiln.plan.certificates import plan_certificates
from envkiln.plan.downloads import plan_downloads
from envkiln.plan.environment import starting_env
from envkiln.plan.files import FilesPlanner
from envkiln.plan.inherited import Inherited
from envkiln.plan.packages import PackagePlanner
from envkiln.plan.projects import projects_among
from envkiln.plan.recipes import RunStep, Stack
from envkiln.plan.records import plan_records
from envkiln.plan.references import require_no_references
from envkiln.plan.slim import slimmed
from envkiln.plan.sources import SourcePlanner, has_its_own_layer
from envkiln.plan.steps import StepPlanner
from envkiln.plan.system import System
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import LocalInputs

_FIXED_LAYERS = 7
"""The number of layers reserved for things other than conda packages and wheels.

Three are for Debian, and one each for sdists, the user's files, generated files, and the copy of spec and lock.
"""


def plan(cell: Cell, lock: Lock, local: LocalInputs, base: Image | None = None) -> Stack:
    """Return the recipes of the cell's layers, lowest first. This does no I/O: `local` has all input from this host."""
    spec, rules, parent = cell.spec, cell.rules, cell.parent if cell.inherits_layers else None
    require_no_references(cell)
    system = System(lock, base, Inherited(parent) if parent else None)
    foreign = len(base.layers) if base else 0
    most = min(rules.tiers.most_layers, rules.tiers.most_layers_with_a_base - foreign)
    replacing = sum(bool(source.replaces) for source in spec.sources.values())
    replacing += any(package.replaced_by for package in lock.conda) or any(wheel.replaced_by for wheel in lock.pypi)
    others = sum(map(has_its_own_layer, lock.sources)) + replacing + bool(lock.conda_cli) + len(spec.run)
    room = rules.tiers.layers_of_an_extension if parent else most - _FIXED_LAYERS - others
    packages = PackagePlanner(cell, lock, system, room)
    shared = system.adding("Debian packages of features", spec.feature_apt, system.base)
    debian = system.adding("Debian packages", (*spec.apt, *lock.needed_apt), shared)
    sources = SourcePlanner(cell, lock, local, system, packages).layers()
    projects = list(projects_among(sources, cell, lock, local))
    files = FilesPlanner(cell, local, projects, debian, packages.python)
    downloads = plan_downloads(cell, lock, (*debian, *files.settings))
    stack: Stack = (
        *packages.below_the_system,
        *shared,
        *packages.removal,
        *packages.layers[len(packages.below_the_system) :],
        *debian[len(shared) :],
        *(source for source in sources if all(source is not project.built for project in projects)),
        *plan_certificates(cell, lock, local.certificates, system, debian),
        *files.settings,
        *downloads.for_the_state,
    )
    stack += (system.state(stack, starting_env(cell, system.env) | {"CONDA_PREFIX": cell.conda_prefix}),)
    stack = slimmed(cell, lock, _with_own_layers(stack + downloads.others, files, StepPlanner(cell, lock, system)))
    if len(stack) >= (limit := rules.own_layers.most_layers if rules.own_layers else most + foreign):
        hint = "merge some of its `run` steps or sources" + (", or use a base with fewer layers" if base else "")
        raise cell.error(f"would have {len(stack) + 1} layers, and at most {limit} are allowed", hint=hint)
    # Inherited layers may have to be downloaded, so depend on the parent's steps only if one mentions `chown`.
    inherits_owners = parent and any("chown" in script for record in parent.record.lineage for script in record.run)
    steps = (*(system.inherited_steps if inherits_owners else ()), *(one for one in stack if isinstance(one, RunStep)))
    return (*stack, plan_records(cell, lock, system.env, steps if rules.steps_keep_owners else ()))


def _with_own_layers(stack: Stack, files: FilesPlanner, steps: StepPlanner) -> Stack:
    """Return the layers `stack` with the user's files and steps on top, in few enough layers to fit the limit.

    Only layers of files are merged. Merging layers of packages would change them whenever the user adds files.
    """
    rules = files.cell.rules
    most = rules.own_layers.most_large_layers if rules.own_layers else 1
    while len(whole := files.on(stack, steps, most)) >= rules.tiers.most_layers_with_a_base and most > 1:
        most //= 2
    return whole
