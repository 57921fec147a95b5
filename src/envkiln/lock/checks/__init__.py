"""Each file here is one check of a newly solved lock, found by its name.

It has `check(cell: Cell, lock: Lock) -> None`, which refuses the lock by raising `cell.error(…)`.
Why an existing lock is stale is another question, which `lock/request.py` answers.
"""
