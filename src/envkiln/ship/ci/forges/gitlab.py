"""GitLab as a forge, either hosted or self-managed."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from envkiln.base.errors import InputError, Origin
from envkiln.ship.ci.forge import Forge, ForgeApi, PullRequest, job_variable
from envkiln.ship.ci.kit import RUNNER_IMAGE, Kit, Workflows

MARK = "GITLAB_CI"
_RIGHTS = (
    "give the job a project access token with the scope `api`, and the role Reporter to comment or Developer to open "
    "merge requests; the job's own token may do neither"
)
_MAIN_FILE = ".gitlab-ci.yml"


class _GitLab(Forge):
    def __init__(self) -> None:
        self._api = ForgeApi(job_variable("CI_API_V4_URL"), _RIGHTS)
        self._project = job_variable("CI_PROJECT_ID")

    @property
    def _notes(self) -> str:
        project, number = job_variable("CI_MERGE_REQUEST_PROJECT_ID"), job_variable("CI_MERGE_REQUEST_IID")
        return f"projects/{project}/merge_requests/{number}/notes"

    @property
    def git_address(self) -> str:
        return f"{job_variable('CI_PROJECT_URL')}.git"

    @property
    def branch(self) -> str:
        return job_variable("CI_COMMIT_BRANCH")

    @property
    def target_branch(self) -> str:
        return job_variable("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")

    @property
    def is_from_a_fork(self) -> bool:
        return job_variable("CI_MERGE_REQUEST_SOURCE_PROJECT_ID") != job_variable("CI_MERGE_REQUEST_PROJECT_ID")

    def own_comments(self) -> Iterator[tuple[int, str]]:
        account = self._api.call("GET", "user")["id"]
        return ((note["id"], note["body"]) for note in self._api.listed(self._notes) if note["author"]["id"] == account)

    def put_comment(self, existing: int | None, text: str) -> None:
        if existing is None:
            self._api.call("POST", self._notes, {"body": text})
        else:
            self._api.call("PUT", f"{self._notes}/{existing}", {"body": text})

    def open_request(self, branch: str) -> PullRequest | None:
        path = f"projects/{self._project}/merge_requests"
        found = self._api.listed(path, state="opened", source_branch=branch, target_branch=self.branch)
        own = (one for one in found if str(one["source_project_id"]) == self._project)
        return next((PullRequest(one["iid"], one["web_url"]) for one in own), None)

    def put_request(self, existing: PullRequest | None, branch: str, title: str, text: str) -> PullRequest:
        path, body = f"projects/{self._project}/merge_requests", {"title": title, "description": text}
        if existing:
            answer = self._api.call("PUT", f"{path}/{existing.number}", body)
        else:
            branches = {"source_branch": branch, "target_branch": self.branch, "remove_source_branch": True}
            answer = self._api.call("POST", path, body | branches)
        return PullRequest(answer["iid"], answer["web_url"])


def forge() -> Forge:
    return _GitLab()


def workflows(kit: Kit) -> Workflows:
    """Return GitLab's workflow files and the setup steps.

    The jobs go in a separate file, so that an existing pipeline needs only one more `include` line.
    """
    name, main = f".gitlab/{kit.name}.yml", kit.repository.root / _MAIN_FILE
    existing = main.read_bytes() if main.is_file() else b""
    # Any branch's job can push to the project's registry, so a runner image from there could steal the login for
    # `--to`. With `--to`, take the runner image from that registry instead.
    runner = kit.runner or f"{kit.registry or '$CI_REGISTRY_IMAGE'}/{RUNNER_IMAGE}"
    files = {name: kit.render("gitlab.yaml", runner=runner, stage=_stage_in(existing, main))}
    steps = [
        f"add the variables ENVKILN_COMMENT_TOKEN and ENVKILN_UPDATE_TOKEN, as the top of {name} says",
        "add a weekly pipeline schedule with the description `envkiln fix`, and a monthly one with `envkiln update`",
        f"after the first publish, set the process mode of the resource group {kit.name}-publish to oldest_first",
    ]
    if kit.registry:
        steps.append("add the protected variables REGISTRY_USER and REGISTRY_PASSWORD")
        steps.append("if the runner's image is private, add DOCKER_AUTH_CONFIG with a login that can only read")
    if not main.exists():
        files[_MAIN_FILE] = f"include:\n  - local: {name}\n"
    elif name.encode() not in existing.replace(b"\0", b""):
        steps.insert(0, f"add `- local: {name}` under `include:` in {_MAIN_FILE}")
    return Workflows(files, kit.registry or "REGISTRY/GROUP/PROJECT", steps)


def _stage_in(pipeline: bytes, path: Path) -> str:
    """Return a stage of the existing pipeline for envkiln's jobs, preferably `test`.

    The YAML is only composed, not loaded, since it may use GitLab's custom tags.
    """
    try:
        tops = [top for top in yaml.compose_all(pipeline) if isinstance(top, yaml.MappingNode)]
    except (yaml.YAMLError, RecursionError) as error:
        mark = error.problem_mark if isinstance(error, yaml.MarkedYAMLError) else None
        origin = Origin(path, mark.line + 1, mark.column + 1) if mark else Origin(path)
        raise InputError("the file is not valid YAML", hint="fix it, and run this again", origin=origin) from None
    for key, stages in (pair for top in tops for pair in top.value):
        if key.value == "stages" and isinstance(stages, yaml.SequenceNode):
            names = [one.value for one in stages.value if isinstance(one, yaml.ScalarNode) and one.value[:1] != "."]
            return "test" if "test" in names or not names else str(names[0])
    return "test"
