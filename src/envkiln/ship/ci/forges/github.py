"""GitHub as a forge. The API calls also work with GitHub Enterprise Server, but the workflows don't."""

import json
import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from envkiln.base.errors import InputError
from envkiln.ship.ci.forge import Forge, ForgeApi, ForgeRefusal, PullRequest, job_variable
from envkiln.ship.ci.kit import RUNNER_IMAGE, Kit, Workflows

MARK = "GITHUB_ACTIONS"
_RIGHTS = (
    "give the job `pull-requests: write`; to open pull requests, also turn on "
    "'Allow GitHub Actions to create and approve pull requests' in the repository's settings"
)


class _GitHub(Forge):
    def __init__(self) -> None:
        self._api = ForgeApi(job_variable("GITHUB_API_URL"), _RIGHTS)
        self._repository = job_variable("GITHUB_REPOSITORY")

    @cached_property
    def _request(self) -> Any:
        event = json.loads(Path(job_variable("GITHUB_EVENT_PATH")).read_bytes())
        if "pull_request" not in event:
            raise InputError("this job is not for a pull request", hint="run it `on: pull_request`")
        return event["pull_request"]

    @property
    def git_address(self) -> str:
        return f"{job_variable('GITHUB_SERVER_URL')}/{self._repository}.git"

    @property
    def branch(self) -> str:
        return job_variable("GITHUB_REF_NAME")

    @property
    def target_branch(self) -> str:
        return str(self._request["base"]["ref"])

    @property
    def is_from_a_fork(self) -> bool:
        # A fork that was deleted has no `repo`.
        return (self._request["head"]["repo"] or {}).get("full_name") != self._repository

    def own_comments(self) -> Iterator[tuple[int, str]]:
        try:
            key, value = "id", self._api.call("GET", "user")["id"]
        except ForgeRefusal:
            # A job's own token belongs to an app and can't look up its user, so match comments by bots instead.
            key, value = "type", "Bot"
        for comment in self._api.listed(f"repos/{self._repository}/issues/{self._request['number']}/comments"):
            if (comment["user"] or {}).get(key) == value:
                yield comment["id"], comment["body"]

    def put_comment(self, existing: int | None, text: str) -> None:
        issues = f"repos/{self._repository}/issues"
        if existing is None:
            self._api.call("POST", f"{issues}/{self._request['number']}/comments", {"body": text})
        else:
            self._api.call("PATCH", f"{issues}/comments/{existing}", {"body": text})

    def open_request(self, branch: str) -> PullRequest | None:
        head = f"{self._repository.partition('/')[0]}:{branch}"
        found = self._api.listed(f"repos/{self._repository}/pulls", state="open", head=head, base=self.branch)
        return next((PullRequest(one["number"], one["html_url"]) for one in found), None)

    def put_request(self, existing: PullRequest | None, branch: str, title: str, text: str) -> PullRequest:
        pulls, body = f"repos/{self._repository}/pulls", {"title": title, "body": text}
        if existing:
            answer = self._api.call("PATCH", f"{pulls}/{existing.number}", body)
        else:
            answer = self._api.call("POST", pulls, body | {"head": branch, "base": self.branch})
        return PullRequest(answer["number"], answer["html_url"])


def forge() -> Forge:
    return _GitHub()


def workflows(kit: Kit) -> Workflows:
    """Return GitHub's workflow files and the setup steps.

    The runner's image stays in GitHub's registry even with `--to`, since a job's token can pull it only from there.
    """
    # An image name must be in lower case, and workflow expressions can't convert it, so use the git remote's name.
    found = re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", kit.repository.origin or "", re.ASCII)
    repository = found[1].lower() if found else None
    runner = kit.runner or f"ghcr.io/{repository or '${{ github.repository }}'}/{RUNNER_IMAGE}"
    # A job's token can push only to the packages of its repository's owner.
    owners_prefix = f"ghcr.io/{repository.partition('/')[0]}/" if repository else "ghcr.io/"
    has_own_registry = kit.registry is None or f"{kit.registry}/".startswith(owners_prefix)
    render = partial(kit.render, runner=runner, has_own_registry=has_own_registry)
    files = {f".github/workflows/{kit.name}{end}.yaml": render(f"github{end}.yaml") for end in ("", "-updates")}
    steps = ["in the repository's settings, allow GitHub Actions to create pull requests"]
    if not kit.runner:
        steps.insert(0, "in the settings of the package envkiln-runner, give the repository access")
    if not (kit.runner or repository):
        steps[:0] = [
            "replace OWNER/REPOSITORY above with your repository's name, since no git remote `origin` is on github.com",
            "if that name has capitals, add the remote, delete both workflows, and run this again; "
            "otherwise the workflows work as they are",
        ]
    if not has_own_registry:
        steps.append("add the secrets REGISTRY_USER and REGISTRY_PASSWORD")
    return Workflows(files, f"ghcr.io/{repository or 'OWNER/REPOSITORY'}", steps)
