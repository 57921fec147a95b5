"""A lock follows its indexes, channels and repositories, by their whole addresses."""

import hashlib
import json

import pytest
import trustme

from support.made_up import as_the_first_release_locked, files_of
from support.packages import EVERY_REQUEST, answer, commit, git, serving, tar_bytes

SITE = "opt/conda/lib/python3.12/site-packages"


def stock(repository, name, text):
    part = repository.part(name)
    part.conda("tool", files={"share/tool": text})
    part.wheel("lib", files={"lib.py": text})
    return part


def use(workspace, part):
    workspace.extend(f"channels: [{part.url}/channel]\nconda: [tool]\nindexes: [{part.url}/simple]\npip: [lib]")


def digest(workspace):
    return workspace.json("build")[0]["digest"]


def reasons(workspace):
    return workspace.json("lock", "--check", status=1)[0]["reasons"]


@pytest.mark.parametrize("is_old", [False, True])
def test_other_bytes_at_a_new_address_are_taken(made_up, repository, is_old):
    use(made_up, stock(repository, "staging", "staged"))
    stock(repository, "prod", "proven")
    made_up.envkiln("build")
    if is_old:
        as_the_first_release_locked(made_up)
    made_up.edit("/staging/", "/prod/")
    assert reasons(made_up) == (["the spec changed"] if is_old else ["channels changed", "indexes changed"])
    assert {change["name"] for change in made_up.json("lock")[0]["changes"]} == {"tool", "lib"}
    made_up.envkiln("build")
    files = files_of(made_up)
    assert (files["opt/conda/share/tool"], files[f"{SITE}/lib.py"]) == ("proven", "proven")


@pytest.mark.parametrize("edition", [1, 2])
def test_the_same_files_at_a_new_address_keep_the_digest(made_up, repository, tmp_path, edition):
    use(made_up, old := stock(repository, "old", "same"))
    made_up.envkiln("lock")
    if edition == 1:
        as_the_first_release_locked(made_up)
    before, lock = digest(made_up), json.loads(made_up.lock_file.read_text())
    new = old.folder.rename(repository.folder / "new")
    (new / "channel").rename(new / "renamed")
    made_up.edit("/old/channel", "/new/renamed")
    made_up.edit("/old/", "/new/")
    made_up.envkiln("build", "--frozen", status=2)
    assert made_up.json("lock")[0]["changes"] == []
    assert json.loads(made_up.lock_file.read_text()) | {"basis": None} == lock | {"basis": None}
    made_up.cache = tmp_path / "empty"
    assert made_up.json("build", "--frozen")[0]["digest"] == before
    made_up.envkiln("render")
    assert "/new/renamed/noarch/tool" in next(made_up.path.glob("dockerfiles/*/*/conda.txt")).read_text()


def test_a_lock_of_the_first_release_gains_its_basis_from_lock_alone(made_up, repository):
    use(made_up, stock(repository, "site", "one"))
    made_up.envkiln("lock")
    as_the_first_release_locked(made_up)
    text, before = made_up.lock_file.read_text(), digest(made_up)
    assert made_up.lock_file.read_text() == text
    assert made_up.json("lock", env={"ENVKILN_OFFLINE": "1"})[0]["state"] == "current"
    lock = json.loads(made_up.lock_file.read_text())
    assert (lock["format"], "channels" in lock["basis"]["hashes"], digest(made_up)) == (1, True, before)


def test_credentials_and_a_last_slash_are_no_change(made_up, repository):
    use(made_up, stock(repository, "site", "one"))
    made_up.envkiln("lock")
    made_up.edit("http://", "http://someone:pass/word@")
    made_up.edit("/site/channel", "/t/ab-1234/site/channel/")
    made_up.envkiln("lock", "--check")


def test_a_fork_gives_its_own_code_though_it_has_the_pinned_commit(with_shell):
    commit(upstream := with_shell.path / "upstream", {"who": "upstream"})
    git(with_shell.path, "clone", upstream, fork := with_shell.path / "fork")
    commit(fork, {"who": "fork"})
    with_shell.extend("sources: {app: {git: ../upstream, ref: main, builder: checkout, prefix: /app}}")
    with_shell.envkiln("build")
    with_shell.edit("../upstream", "../fork")
    assert reasons(with_shell) == ["the address of sources.app changed"]
    with_shell.envkiln("build")
    assert files_of(with_shell)["app/who"] == "fork"


def test_a_base_in_another_registry_is_looked_for_there(made_up, registry, crane):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    registry.crane("push", made_up.path / "base", f"{registry.address}/base:1")
    made_up.edit("oci:../base", f"{registry.address}/base:1")
    before = digest(made_up)
    made_up.edit("127.0.0.1", "localhost")
    assert (reasons(made_up), digest(made_up)) == (["the address of base changed"], before)


@pytest.mark.parametrize("ending", ["main", "conda-forge"])
def test_channels_that_end_alike_are_all_searched_in_order(made_up, repository, ending):
    for name in "ab":
        part = repository.part(name)
        part.conda("tool", files={"share/tool": name})
        part.conda(f"only-{name}")
        (part.folder / "channel").rename(part.folder / ending)
    made_up.extend(f"channels: [{repository.url}/a/{ending}, {repository.url}/b/{ending}]")
    made_up.extend("conda: [tool, only-a, only-b]")
    made_up.envkiln("build")
    assert files_of(made_up)["opt/conda/share/tool"] == "a"
    as_the_first_release_locked(made_up)
    assert "only one of them was searched" in reasons(made_up)[0]


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("indexes: ['URL/${TOKEN}/simple']", None),
        ("indexes: [URL/$TOKEN/simple]", ""),
        ("channels: ['${TOKEN}']", None),
    ],
)
def test_a_variable_without_a_value_is_named(made_up, repository, line, value):
    repository.wheel("lib")
    made_up.extend(f"pip: [lib]\n{line.replace('URL', repository.url)}")
    stderr = made_up.envkiln("lock", status=2, env={} if value is None else {"TOKEN": value}).stderr
    assert "needs the variable TOKEN" in stderr and "matrix.yaml:8" in stderr


def test_uvs_own_variables_dont_reach_a_lock(made_up, repository):
    repository.wheel("lib")
    (other := repository.part("other")).wheel("lib", "2.0")
    made_up.extend("pip: [lib]")
    made_up.envkiln("lock", env=dict.fromkeys(("UV_INDEX", "UV_EXTRA_INDEX_URL"), f"{other.url}/simple"))
    assert made_up.locked("pypi") == {"lib": "1.0"}


def test_an_index_may_answer_403_for_what_it_lacks(made_up, repository):
    """As PyTorch's does, for its top page too."""
    (part := repository.part("whl")).wheel("torchy", requires=["lib"])
    repository.wheel("lib")
    repository.faults[EVERY_REQUEST] = lambda handler: (
        handler.path.startswith("/whl/") and "torchy" not in handler.path and answer(handler, 403)
    )
    made_up.extend(f"indexes: [{part.url}/simple]\npip: [torchy]")
    made_up.envkiln("build")
    assert f"{SITE}/lib.py" in files_of(made_up)


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("line", ["pip: [lib]", "sources: {lib: {sdist: lib, builder: checkout, prefix: /lib}}"])
def test_an_index_that_refuses_everything_is_not_passed_over(made_up, repository, status, line):
    repository.wheel("lib")
    repository.publish("lib", "lib-1.0.tar.gz", tar_bytes({"lib/a": "public"}))
    repository.faults[EVERY_REQUEST] = lambda handler: handler.path.startswith("/private") and answer(handler, status)
    made_up.extend(f"indexes: [{repository.url}/private]\n{line}")
    assert str(status) in made_up.envkiln("lock", status=1).stderr


def test_a_channel_is_opened_by_netrc(made_up, repository, tmp_path):
    use(made_up, stock(repository, "site", "one"))
    repository.faults[EVERY_REQUEST] = lambda handler: not handler.headers["Authorization"] and answer(handler, 401)
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password anything\n")
    made_up.envkiln("build", env={"NETRC": str(tmp_path / "netrc")})
    assert "opt/conda/share/tool" in files_of(made_up)


def test_condas_own_certificates_are_trusted(made_up, repository, tmp_path):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    with serving(stock(repository, "site", "one").folder, certificate=authority.issue_cert("127.0.0.1")) as address:
        made_up.extend(f"channels: [https://{address}/channel]\nconda: [tool]")
        made_up.envkiln("build", status=1)
        made_up.envkiln("build", env={"CONDARC": str(made_up.write("condarc", f"ssl_verify: {tmp_path}/ca.pem"))})
    assert "opt/conda/share/tool" in files_of(made_up)


def test_condas_proxy_is_used(made_up, repository):
    with serving(repository.folder) as address:
        settings = made_up.write("condarc", f"proxy_servers: {{http: 'http://{address}'}}")
        made_up.envkiln("build", env={"CONDARC": str(settings)})
    assert made_up.locked("conda")["python"] and not repository.requests


def test_defaults_is_not_under_the_channel_alias(made_up, repository):
    part = stock(repository, "pkgs", "one")
    made_up.extend("channels: [defaults]\nconda: [tool]")
    assert "default_channels" in made_up.envkiln("lock", status=2).stderr
    made_up.envkiln("build", env={"CONDARC": str(made_up.write("condarc", f"default_channels: [{part.url}/channel]"))})
    assert "opt/conda/share/tool" in files_of(made_up)


@pytest.mark.parametrize("is_true", [True, False])
def test_a_package_with_only_an_md5_is_locked_by_its_sha256(made_up, repository, is_true):
    data = (path := repository.conda("old")).read_bytes()
    repository.records[path.name] |= {"sha256": None, "md5": hashlib.md5(data if is_true else b"").hexdigest()}
    repository.conda("another")
    made_up.extend("conda: [old]")
    stderr = made_up.envkiln("build", status=0 if is_true else 1).stderr
    assert hashlib.sha256(data).hexdigest() in made_up.lock_file.read_text() if is_true else "the md5" in stderr
