"""Each file here is one check of a newly solved lock, found by its name.

It defines `check(cell: Cell, lock: Lock) -> None`, which refuses the lock by raising `cell.error(…)`.
A current lock is not checked again, so try a new check with `envkiln lock --update`.
Why an existing lock is stale is another question, which `lock/staleness/` answers.
"""
