"""Opens or updates a pull request with the locks that a scheduled job has changed."""

import base64
import json
import textwrap
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from envkiln.base.errors import InputError, Origin
from envkiln.base.limits import RELEASE_MB, read_at_most
from envkiln.base.secrets import hide
from envkiln.judge.diff.compare import Diff
from envkiln.judge.diff.writing import markdown
from envkiln.ship.ci.forge import current_forge, forge_token
from envkiln.ship.ci.repository import UserRepository
from envkiln.store.cache import Cache

_TITLES = {"fix": "Fix known vulnerabilities in the images", "update": "Update the images' packages"}
_NAME, _EMAIL = "envkiln", "envkiln@noreply.invalid"
_MOST_ABOUT_ADVISORIES = 4000
"""The most characters for the list of fixed advisories, so that it fits in a pull request beside the longest `diff`."""


class Proposed(NamedTuple):
    action: Literal["opened", "updated", "no changes", "left alone"]
    branch: str
    address: str | None = None


def propose(
    task: str, matrix: Path, cache: Cache, compare: Callable[[], Diff], report: Path | None, has_failed: bool
) -> Proposed:
    """Push the changed locks to a branch, and open or update its pull request.

    Only the locks are committed. The local checkout, its index and its branches are not changed.
    """
    forge, repository = current_forge(), UserRepository.holding(matrix)
    branch = _RemoteBranch(repository, forge.git_address, f"{repository.kit_name}/{task}", forge_token())
    cleared = _cleared(report) if report else ""
    tree = _tree_with_new_locks(repository, cache)
    # An update can rewrite a lock's notes without changing a pin, which is not worth a review.
    if tree == repository.git("rev-parse", "HEAD^{tree}") or not (diff := compare()).cells:
        return Proposed("no changes", branch.name)
    existing, tip = forge.open_request(branch.name), branch.fetch()
    committer, old_tree = repository.git("log", "-1", "--format=%ce %T", tip).rsplit(" ", 1) if tip else ("", "")
    if existing and tip and committer != _EMAIL:
        return Proposed("left alone", branch.name, existing.address)

    failure = "**The tests failed with these locks.** The log of the scheduled run says why.\n\n" if has_failed else ""
    text = failure + cleared + markdown(replace(diff, old=forge.branch, new="this change"))
    if (committer, old_tree) != (_EMAIL, tree):
        who = {"NAME": _NAME, "EMAIL": _EMAIL}
        identity = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()}
        branch.replace(tip, repository.git("commit-tree", tree, "-p", "HEAD", "-m", _TITLES[task], env=identity))
    request = forge.put_request(existing, branch.name, _TITLES[task] + (" (tests failed)" if has_failed else ""), text)
    return Proposed("updated" if existing else "opened", branch.name, request.address)


def _tree_with_new_locks(repository: UserRepository, cache: Cache) -> str:
    with cache.in_use(), cache.scratch() as scratch:
        index = {"GIT_INDEX_FILE": str(scratch / "index")}
        repository.git("read-tree", "HEAD", env=index)
        repository.git("add", "--all", "--", str(repository.matrix.with_name("locks")), env=index)
        return repository.git("write-tree", env=index)


def _cleared(report: Path) -> str:
    """Return Markdown that lists the advisories which the output of `lock --fix --json` reports as cleared."""
    by_package = defaultdict(set)
    try:
        for cell in json.loads(read_at_most(report, RELEASE_MB)):
            for finding in cell.get("fix", {}).get("cleared", ()):
                by_package[f"{finding['package']} {finding['version']}"].add(str(finding["id"]))
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        hint = "write it with `envkiln lock --fix --json >FILE`"
        raise InputError("this is not the output of `lock --json`", hint=hint, origin=Origin(report)) from None
    lines = [" ".join(f"{package}: {', '.join(sorted(ids))}".split()) for package, ids in sorted(by_package.items())]
    # Indent the lines as a code block, in which Markdown, mentions and GitLab's quick actions have no effect.
    block = textwrap.indent("\n".join(lines), "    ")
    if len(block) > _MOST_ABOUT_ADVISORIES:
        block = f"{block[:_MOST_ABOUT_ADVISORIES]}…"
    return f"## Advisories cleared\n\n{block}\n\n" if lines else ""


@dataclass(frozen=True)
class _RemoteBranch:
    repository: UserRepository
    address: str
    name: str
    token: str

    def fetch(self) -> str | None:
        """Fetch the branch and return its last commit, or None if there is no such branch."""
        if not self._git("ls-remote", "--heads", self.address, f"refs/heads/{self.name}"):
            return None
        self._git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", self.address, f"refs/heads/{self.name}")
        return self.repository.git("rev-parse", "FETCH_HEAD")

    def replace(self, tip: str | None, commit: str) -> None:
        lease = f"--force-with-lease=refs/heads/{self.name}:{tip or ''}"
        self._git("push", "--quiet", "--no-verify", lease, self.address, f"{commit}:refs/heads/{self.name}")

    def _git(self, *words: str) -> str:
        """Run git with the token, which is passed in the environment because other users can read arguments.

        GitHub and GitLab accept any user name with a token.
        """
        hide(login := base64.b64encode(f"x-access-token:{self.token}".encode()).decode())
        env = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": "2"}
        # The empty value drops a header that the checkout may have left.
        for number, header in enumerate(["", f"Authorization: Basic {login}"]):
            env[f"GIT_CONFIG_KEY_{number}"] = f"http.{self.address}.extraHeader"
            env[f"GIT_CONFIG_VALUE_{number}"] = header
        hint = f"the token must be allowed to force-push to {self.name}: on GitHub, give the job `contents: write`"
        return self.repository.git(*words, env=env, hint=hint)
