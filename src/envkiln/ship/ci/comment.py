"""Posts and updates one comment on a pull request, which says how the pull request changes the images."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from envkiln.judge.diff.compare import Diff
from envkiln.judge.diff.writing import markdown
from envkiln.ship.ci.forge import current_forge, has_forge_token
from envkiln.ship.ci.repository import UserRepository


class Commented(NamedTuple):
    action: Literal["created", "updated", "current", "no image changes", "from a fork", "no token"]
    text: str


def comment(matrix: Path, compare: Callable[[], Diff]) -> Commented:
    forge = current_forge()
    diff = replace(compare(), old=forge.target_branch, new="this change")
    mark = f"<!-- {UserRepository.holding(matrix).kit_name}: diff -->\n"
    text = mark + markdown(diff)
    if forge.is_from_a_fork or not has_forge_token():
        return Commented("from a fork" if forge.is_from_a_fork else "no token", text)
    comments = ((id, body.replace("\r\n", "\n")) for id, body in forge.own_comments())
    existing, old = next(((id, body) for id, body in comments if body.startswith(mark)), (None, ""))
    if existing is None and not diff.cells:
        return Commented("no image changes", text)
    if old.strip() == text.strip():
        return Commented("current", text)
    forge.put_comment(existing, text)
    return Commented("created" if existing is None else "updated", text)
