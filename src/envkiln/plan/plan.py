"""The layers of a cell, lowest first. A node pulls again all above the first that changed."""

from envkiln.lock.model import Lock
from envkiln.plan.environment import final_env, starting_env
from envkiln.plan.files import plan_files
from envkiln.plan.packages import PackagePlanner
from envkiln.plan.recipes import Stack, State, Step
from envkiln.plan.records import plan_records
from envkiln.plan.sources import SourcePlanner
from envkiln.plan.system import System
from envkiln.spec.cell import Cell

MAX_LAYERS = 64
_FIXED_LAYERS = 7
"""Three of Debian, sdists, files, state and records."""


def plan(cell: Cell, lock: Lock) -> Stack:
    spec, system = cell.spec, System(lock)
    packages = PackagePlanner(cell, lock, system, room=MAX_LAYERS - _FIXED_LAYERS - len(spec.sources) - len(spec.run))
    shared = system.adding("Debian packages of features", spec.feature_apt, system.base)
    debian = system.adding("Debian packages", spec.apt, shared)
    stack: Stack = (
        *shared,
        *packages.layers,
        *debian[len(shared) :],
        *SourcePlanner(cell, lock, system, packages).layers(),
        *plan_files(cell, debian),
    )
    stack += (State("generated state", system.base, stack, starting_env(cell)),)
    for number, step in enumerate(spec.run, start=1):
        env = final_env(cell, {}) | {str(name): str(value) for name, value in step.env.items() if value is not None}
        stack += (Step(f"run step {number}", step.script, env, spec.workdir or "/", step.network, stack),)
    if len(stack) >= MAX_LAYERS:
        hint = "join some of its `run` steps or sources"
        raise cell.error(f"would have more than {MAX_LAYERS} layers", hint=hint)
    return (*stack, plan_records(cell, lock))
