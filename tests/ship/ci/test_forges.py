"""`ci comment` and `ci propose`, against a stand-in for each service."""

import json

import pytest

from support.advisories import advisory, write_zip
from support.forges import BOT, FORK_ID
from support.packages import commit, git

pytestmark = pytest.mark.parametrize("kind", ["github", "gitlab"])


@pytest.fixture
def checkout(made_up, repository, forge):
    """It has lib 1.0 locked and pushed, and the index has moved on."""
    repository.wheel("lib", "1.0")
    made_up.extend("pip: [lib]")
    made_up.envkiln("lock")
    commit(made_up.path, {"README": "ours"})
    git(made_up.path, "push", forge.bare, "main")
    for version in ("1.1", "2.0"):
        repository.wheel("lib", version)
    made_up.env |= {"GITHUB_ACTIONS": "", "GITLAB_CI": ""}
    return made_up


def test_a_pull_request_keeps_one_comment(checkout, forge, kind, tmp_path):
    def comment(request, token, **options):
        env = forge.variables(kind, tmp_path, request) | {"ENVKILN_FORGE_TOKEN": token}
        return checkout.envkiln("ci", "comment", "HEAD", env=env, **options)

    request, token = forge.open("topic", base="<b>@all"), forge.token("requests")
    # Anyone can copy the mark, and ours may come to lie beyond the first page.
    others = [dict(forge.say(1, "<!-- envkiln: diff -->\nmine")) for _ in range(100)]
    assert "no image changes" in comment(request, token).stderr

    checkout.envkiln("lock", "--update")
    assert "| lib |" in comment(forge.open("topic", project=FORK_ID), token).stdout
    assert "is empty" in comment(request, "").stderr
    refusal = comment(request, reader := forge.token(), status=1).stderr
    assert "403" in refusal and reader not in refusal
    assert not forge.writes

    comment(request, token)
    comment(request, token)
    *rest, ours = forge.comments
    assert (rest, ours["author"], len(forge.writes)) == (others, BOT, 1)
    assert "2.0" in ours["body"] and "<b>" not in ours["body"]

    git(checkout.path, "checkout", ".")
    comment(request, token)
    assert len(forge.comments) == 101 and "2.0" not in ours["body"]


def test_new_locks_become_one_pull_request(checkout, forge, kind, tmp_path):
    def propose(*words, token=None, **options):
        env = forge.variables(kind, tmp_path) | {"ENVKILN_FORGE_TOKEN": token or writer}
        return checkout.envkiln("ci", "propose", "fix", *words, env=env, **options)

    def proposed():
        lock = git(forge.bare, "show", f"envkiln/fix:{checkout.lock_file.relative_to(checkout.path)}")
        return json.loads(lock)["pypi"][0]["version"]

    writer, foreign = forge.token("requests", "push"), dict(forge.open("envkiln/fix", project=FORK_ID))
    checkout.lock_file.write_text(checkout.lock_file.read_text() + "\n")
    assert "nothing to propose" in propose().stdout

    write_zip(tmp_path / "advisories" / "PyPI" / "all.zip", advisory("PYSEC-1", "lib", "1.1"))
    report = checkout.envkiln("lock", "--fix", "--json", "--advisories", tmp_path / "advisories").stdout
    (tmp_path / "report").write_text(report)
    (checkout.path / "README").write_text("not for the pull request")
    before = git(checkout.path, "status", "--porcelain", "--branch")
    assert "force-push" in propose(token=forge.token("requests"), status=1).stderr
    assert "lock --json" in propose("--report=README", status=2).stderr
    propose("--report", tmp_path / "report")
    _, request = forge.requests
    assert proposed() == "1.1" and "lib 1.0: PYSEC-1" in request["text"]
    assert git(forge.bare, "show", "envkiln/fix:README") == "ours"
    assert git(checkout.path, "status", "--porcelain", "--branch") == before

    # The same locks are not pushed again, since each push starts a pipeline.
    propose("--failed")
    assert sum("receive-pack" in write for write in forge.writes) == 1 and "failed" in request["title"]
    checkout.envkiln("lock", "--update")
    propose()
    assert proposed() == "2.0" and "failed" not in request["title"]
    assert forge.requests == [foreign, request]

    git(tmp_path, "clone", "--branch=envkiln/fix", forge.bare, "reviewer")
    theirs = commit(tmp_path / "reviewer", {"README": "adapted"})
    git(tmp_path / "reviewer", "push")
    assert "someone else has committed" in propose().stdout
    assert git(forge.bare, "rev-parse", "envkiln/fix") == theirs
    request["is_open"] = False
    assert "opened" in propose().stdout
    assert git(forge.bare, "rev-parse", "envkiln/fix^") == git(forge.bare, "rev-parse", "main")
