"""Runs the jobs of a repository's workflows in Docker, as GitHub's and GitLab's runners would.

It knows only the keys, actions and expressions that `init --ci` writes, and fails on any other action or expression.
"""

import fnmatch
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support.forges import PROJECT_ID, REPOSITORY, Forge
from support.packages import git

_TERM = re.compile(r"""'[^']*'|"[^"]*"|=~ /[^/]*/|&&|\|\||!=|!|cancelled\(\)|\$?[A-Za-z_][\w.-]*""")


@dataclass
class Event:
    branch: str | None = None
    tag: str | None = None
    request: dict | None = None
    schedule: str | None = None
    """`fix` or `update`."""

    @property
    def is_from_a_fork(self):
        return bool(self.request) and self.request["project"] != PROJECT_ID


@dataclass
class Job:
    folder: Path
    log: str = ""
    has_passed: bool = True
    outputs: dict = field(default_factory=dict)

    @property
    def checkout(self):
        return self.folder / "checkout"


@dataclass
class Runner:
    docker: object
    forge: Forge
    folder: Path
    flags: list
    """For `docker run`."""
    secrets: dict
    """The repository's. A fork's pull request gets none, and on GitLab no merge request gets the protected ones."""

    def new_job(self):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        (folder / "tmp").mkdir()
        for path, mode in ((folder, 0o777), (folder / "tmp", 0o1777)):
            path.chmod(mode)
        return Job(folder)

    @contextmanager
    def container(self, job, image, *flags):
        """Yields a function that runs a script there, and tells whether it passed."""
        job.checkout.mkdir(exist_ok=True)
        mounts = [f"--volume={job.folder}:{job.folder}", f"--volume={job.folder}/tmp:/tmp", f"--workdir={job.checkout}"]
        name = self.docker(
            "run", "--detach", "--network=host", *mounts, *self.flags, *flags, image, "sleep", "infinity"
        )

        def run(script, env):
            (path := job.folder / "script").write_text(script)
            variables = (f"--env={key}={value}" for key, value in env.items())
            done = self.docker.attempt(
                "exec", *variables, name, "bash", "--noprofile", "--norc", "-eo", "pipefail", path
            )
            job.log += done.stdout + done.stderr
            return done.returncode == 0

        try:
            yield run
        finally:
            self.docker("rm", "--force", name)

    def check_out(self, job, ref, depth, owner):
        git(job.checkout, "init")
        git(job.checkout, "fetch", *([f"--depth={depth}"] if int(depth) else []), self.forge.bare.as_uri(), ref)
        git(job.checkout, "checkout", "FETCH_HEAD")
        # Both runners make the checkout as another user than the job's.
        for path in (job.checkout, *job.checkout.rglob("*")):
            path.chmod(path.stat().st_mode | (0o777 if path.is_dir() else 0o666))
            os.chown(path, owner, owner)

    def on_github(self, event):
        """Return the jobs that ran, by name."""
        ref, jobs = _ref(event), {}
        if request := event.request:
            ref = f"refs/pull/{request['number']}/merge"
            parents = ["-p", f"refs/heads/{request['base']}", "-p", f"refs/heads/{request['head']}"]
            tree = git(self.forge.bare, "merge-tree", "--write-tree", *parents[1::2])
            git(self.forge.bare, "update-ref", ref, git(self.forge.bare, "commit-tree", tree, *parents, "-m", "Merge"))
        name = "pull_request" if request else "schedule" if event.schedule else "push"
        for path in git(self.forge.bare, "ls-tree", "--name-only", ref, ".github/workflows/").splitlines():
            workflow = yaml.load(git(self.forge.bare, "show", f"{ref}:{path}"), yaml.BaseLoader)
            if name not in workflow["on"] or (name == "push" and not _is_watched(workflow["on"]["push"], event)):
                continue
            github = {"event_name": name, "repository": REPOSITORY, "actor": "someone", "event": {}}
            if event.schedule:
                # The weekly one names a day of the week, and the monthly one doesn't.
                crons = (entry["cron"] for entry in workflow["on"]["schedule"])
                (github["event"]["schedule"],) = (
                    one for one in crons if one.endswith("*") == (event.schedule == "update")
                )
            context = {"github": github, "secrets": {} if event.is_from_a_fork else self.secrets}
            artifacts = Path(tempfile.mkdtemp(dir=self.folder))
            for id, spec in workflow["jobs"].items():
                context["needs"] = {
                    id: {"result": "success" if job.has_passed else "failure", "outputs": job.outputs}
                    for id, job in jobs.items()
                }
                if evaluated(spec.get("if", "'always'").removeprefix("${{").removesuffix("}}"), context):
                    jobs[id] = self._github_job(workflow, spec, event, ref, context, artifacts)
        return jobs

    def _github_job(self, workflow, spec, event, ref, context, artifacts):
        def filled(text):
            return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluated(found[1], context)), text)

        granted = {"push": "contents", "requests": "pull-requests"}
        rights = [right for right, scope in granted.items() if spec["permissions"].get(scope) == "write"]
        context["github"]["token"] = self.forge.token(*([] if event.is_from_a_fork else rights))
        context["steps"], job = {}, self.new_job()
        env = self.forge.variables("github", job.folder, event.request) | {
            "GITHUB_STEP_SUMMARY": job.folder / "summary"
        }
        env |= {"GITHUB_REF_TYPE": "tag", "GITHUB_REF_NAME": event.tag} if event.tag else {"GITHUB_REF_TYPE": "branch"}
        with self.container(job, filled(spec["container"]["image"]), "--entrypoint=") as run:
            for step in spec["steps"]:
                given = step.get("with", {})
                match step.get("uses", "").partition("@")[0]:
                    case "actions/checkout":
                        self.check_out(job, ref, given["fetch-depth"], owner=1001)
                    case "actions/upload-artifact":
                        source, to = job.folder / given["path"].lstrip("/"), artifacts / given["name"]
                        (shutil.copytree if source.is_dir() else shutil.copy)(source, to)
                    case "actions/download-artifact":
                        shutil.copytree(artifacts / given["name"], job.folder / given["path"].lstrip("/"))
                    case other:
                        assert not other
                        own = {key: filled(value) for key, value in (workflow["env"] | step.get("env", {})).items()}
                        job.has_passed = run(filled(step["run"]), env | own)
                        context["steps"][step.get("id")] = {"outcome": "success" if job.has_passed else "failure"}
                if not job.has_passed:
                    break
        job.outputs = {key: filled(value) for key, value in spec.get("outputs", {}).items()}
        return job

    def on_gitlab(self, event, predefined):
        """Return the jobs that ran, by name. `predefined` has the variables of the project's registry."""
        ref, jobs = _ref(event), {}
        pipeline = yaml.safe_load(git(self.forge.bare, "show", f"{ref}:.gitlab-ci.yml"))
        for included in pipeline.pop("include"):
            pipeline |= yaml.safe_load(git(self.forge.bare, "show", f"{ref}:{included['local']}"))
        source = "merge_request_event" if event.request else "schedule" if event.schedule else "push"
        env = self.forge.variables("gitlab", None, event.request) | predefined
        env |= {"CI_PIPELINE_SOURCE": source, "CI_DEFAULT_BRANCH": "main"}
        if request := event.request:
            env["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = git(self.forge.bare, "merge-base", request["base"], ref)
            env |= {key: value for key, value in self.secrets.items() if "COMMENT" in key and not event.is_from_a_fork}
        else:
            env |= self.secrets | {"CI_COMMIT_BRANCH": "" if event.tag else event.branch or "main"}
            env |= {"CI_COMMIT_TAG": event.tag} if event.tag else {}
            env |= {"CI_PIPELINE_SCHEDULE_DESCRIPTION": f"envkiln {event.schedule}"} if event.schedule else {}
        for name, own in ((name, own) for name, own in pipeline.items() if not name.startswith(".")):
            spec, job = (parent := pipeline[own["extends"]]) | own, self.new_job()
            rule = next((rule for rule in spec["rules"] if evaluated(rule["if"], env)), {"when": "never"})
            if rule.get("when") == "never":
                continue
            variables = {key: _expanded(value, env) for key, value in parent["variables"].items()} | env
            with self.container(job, _expanded(spec["image"], env)) as run:
                self.check_out(job, ref, variables["GIT_DEPTH"], owner=0)
                job.has_passed = run("\n".join([*spec["before_script"], *spec["script"]]), variables)
            jobs[name] = job
        return jobs


def _expanded(text, env):
    return re.sub(r"\$(\w+)", lambda found: env[found[1]], text)


def _ref(event):
    branch = event.request["head"] if event.request else event.branch or "main"
    return f"refs/tags/{event.tag}" if event.tag else f"refs/heads/{branch}"


def _is_watched(push, event):
    kind, name = ("tags", event.tag) if event.tag else ("branches", event.branch)
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in push[kind])


def evaluated(expression, context):
    """Both services' expressions become Python's, whose `and` and `or` also return one of their operands."""

    def look_up(name):
        value = context
        for part in name.removeprefix("$").split("."):
            value = (value or {}).get(part, "")
        return value

    def in_python(found):
        term = found[0]
        operators = {"&&": " and ", "||": " or ", "!=": "!=", "!": " not ", "cancelled()": "False"}
        if term.startswith("=~"):
            return f".startswith({re.fullmatch(r'=~ /.([a-z]+)/', term)[1]!r})"
        return operators.get(term) or (term if term[0] in "'\"" else f"look_up({term!r})")

    return eval(_TERM.sub(in_python, expression).strip(), {"look_up": look_up})
