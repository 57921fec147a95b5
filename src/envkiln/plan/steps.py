"""Plans a cell's `run` steps."""

from dataclasses import dataclass

from envkiln.model.lock import Lock
from envkiln.plan.environment import final_env
from envkiln.plan.recipes import RunStep, RunStepWithOwners, Stack
from envkiln.plan.system import System
from envkiln.spec.cell import Cell
from envkiln.spec.language.source import Step

_SINCE_EDITION_3 = ("reads", "secrets", "user", "workdir")


@dataclass(frozen=True)
class StepPlanner:
    cell: Cell
    lock: Lock
    system: System

    def step(self, number: int, step: Step, below: Stack) -> RunStep:
        cell, rules = self.cell, self.cell.rules
        own = {str(name): str(value) for name, value in step.env.items() if value is not None}
        env, workdir = final_env(cell, self.system.env, {}, self.lock) | own, step.workdir or self._workdir
        common = (f"run step {number}", rules, step.script, env, workdir, step.network, below, own)
        if rules.steps_keep_owners:
            return RunStepWithOwners(*common, step.user, step.secrets, sees_all_files=step.reads is None)
        for key in (key for key in _SINCE_EDITION_3 if key in step.model_fields_set):
            cause = f"has a step with `{key}`, which its lock's edition {rules.number} doesn't support"
            raise cell.error(cause, hint="run `envkiln lock --upgrade`", at=step.script)
        return RunStep(*common)

    @property
    def _workdir(self) -> str:
        parent = self.system.inherited and self.system.inherited.parent
        inherited = (record.workdir for record in parent.record.lineage) if parent else ()
        return self.cell.spec.workdir or next(filter(None, inherited), "/")
