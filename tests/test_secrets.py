"""A marked secret in every place that takes one, and a search of everything that was written or printed."""

import base64
import gzip
import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest

from support.made_up import files_of
from support.packages import EVERY_REQUEST, answer, commit, git, tar_bytes

MARK = "Zq7marked9Xw"
PASSWORD = f"a/{MARK}+b"
TARBALL = tar_bytes({"code/a": "a"})
CHECKOUT = "builder: checkout, prefix: /code"

ADDRESSES = {
    "a password": "http://someone:${PASSWORD}@HOST/site",
    "a typed password": f"http://someone:{PASSWORD}@HOST/site",
    "a token as the user": "http://${TOKEN}@HOST/site",
    "a token in the path": "http://HOST/${TOKEN}/site",
}
USES = {
    "channel": "channels: ['URL/channel']\nconda: [tool]",
    "index": "indexes: ['URL/simple']\npip: [lib]",
    "requirements": "pip: ['--extra-index-url URL/simple', lib]",
    "git": f"sources: {{code: {{git: 'URL/code.git', ref: main, {CHECKOUT}}}}}",
    "tarball": f"sources: {{code: {{url: 'URL/code.tar', sha256: {hashlib.sha256(TARBALL).hexdigest()}, {CHECKOUT}}}}}",
}
PLACES = {
    **{f"{use}, {kind}": USES[use].replace("URL", ADDRESSES[kind]) for use in USES for kind in ADDRESSES},
    "channel, a conda token": USES["channel"].replace("URL", f"http://HOST/t/{MARK}/site"),
    "tarball, a query": USES["tarball"].replace("URL/code.tar", "http://HOST/site/code.tar?private_token=${TOKEN}"),
    "tarball, a typed query": USES["tarball"].replace("URL/code.tar", f"http://HOST/site/code.tar?token={MARK}"),
    "PIP_INDEX_URL": "pip: [lib]",
    "CONDA_CHANNEL_ALIAS": "channels: [channel]\nconda: [tool]",
}
QUICK = {("channel, a password", 200), ("git, a typed password", 200), ("index, a token in the path", 200)}
QUICK |= {("tarball, a query", 403), ("index, a token in the path", 403), ("channel, a password", 401)}


def spellings():
    """In base64 it looks different at each of three offsets."""
    in_base64 = (base64.b64encode(b"." * offset + MARK.encode())[4:-4] for offset in range(3))
    return [MARK.encode(), quote(MARK).encode(), *in_base64]


def leaks(texts):
    return sorted(str(where) for where, data in texts.items() if any(spelling in data for spelling in spellings()))


def written(workspace):
    paths = (path for top in (workspace.path, workspace.cache) for path in top.rglob("*"))
    files = {path: path.read_bytes() for path in paths if path.is_file() and path != workspace.matrix}
    return {
        path: bytes(path) + (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data) for path, data in files.items()
    }


def arguments_of_programs(workspace):
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").resolve().is_relative_to(workspace.path.parent):
                found[(process / "comm").read_text().strip()] = (process / "cmdline").read_bytes()
    return found


def all_that_is_printed(workspace, registry):
    printed = {}
    for words in (["lock"], ["build"], ["render"], ["sbom", "fake"], ["publish", "--to", f"{registry.address}/site"]):
        process = workspace.fork("-v", *words)
        printed[words[0]] = "".join(process.communicate()).encode()
        assert b"Traceback" not in printed[words[0]], printed[words[0]].decode()
    return printed


@pytest.fixture
def site(repository, tmp_path):
    part = repository.part("site")
    part.conda("tool")
    part.wheel("lib")
    (part.folder / "conda-forge").symlink_to(repository.folder / "channel")
    (part.folder / "code.tar").write_bytes(TARBALL)
    commit(tmp_path / "code", {"a": "a"})
    git(tmp_path, "clone", "--bare", "code", part.folder / "code.git")
    git(part.folder / "code.git", "update-server-info")
    return part


@pytest.mark.parametrize(
    ("place", "status"),
    [
        pytest.param(place, status, marks=() if (place, status) in QUICK else pytest.mark.slow)
        for place in PLACES
        for status in (200, 401, 403, 404, 500)
    ],
)
def test_a_secret_in_an_address(with_shell, site, registry, crane, place, status):
    seen, host = {}, site.url.split("/")[2]

    def guard(handler):
        """Asks for the secret, and repeats it in what it answers."""
        if "/site/" not in handler.path:
            return False
        seen.update(arguments_of_programs(with_shell))
        said = f"{handler.path} {handler.headers['Authorization']}".encode()
        if not leaks({"request": said}):
            return asks_for_a_login(handler)
        seen["the secret arrived"] = b""
        handler.path = re.sub(f"(/t)?/{MARK}", "", handler.path)
        return status != 200 and answer(handler, status, said)

    site.faults[EVERY_REQUEST] = guard
    with_shell.env |= registry.env | {"TOKEN": MARK, "PASSWORD": PASSWORD, "ENVKILN_CRANE": str(crane)}
    if place.isupper():
        with_shell.env[place] = f"http://someone:{MARK}@{host}/site{'/simple' if 'PIP' in place else ''}"
    with_shell.extend(PLACES[place].replace("HOST", host))
    printed = all_that_is_printed(with_shell, registry)
    assert "the secret arrived" in seen
    assert bool(registry.get("_catalog").json()["repositories"]) == (status == 200), printed
    # git has no other way to hand an address to its own helper, and the manual says so.
    arguments = {} if place == "git, a token in the path" else seen
    assert leaks(printed | written(with_shell) | arguments | in_the_registry(registry)) == []


def test_gits_own_helper_gives_the_password_for_a_typed_name(with_shell, site, tmp_path):
    wanted = f"Basic {base64.b64encode(f'someone:{MARK}'.encode()).decode()}"
    site.faults[EVERY_REQUEST] = lambda handler: (
        "/site/" in handler.path and handler.headers["Authorization"] != wanted and asks_for_a_login(handler)
    )
    address = site.url.replace("://", "://someone@")
    (tmp_path / "stored").write_text(f"http://someone:{MARK}@{site.url.split('/')[2]}\n")
    (tmp_path / "settings").write_text(f"[credential]\nhelper = store --file {tmp_path}/stored\n")
    with_shell.extend(USES["git"].replace("URL", address))
    with_shell.envkiln("build", env={"GIT_CONFIG_GLOBAL": str(tmp_path / "settings")})
    assert files_of(with_shell)["code/a"] == "a"


def asks_for_a_login(handler):
    handler.send_response(401)
    handler.send_header("WWW-Authenticate", 'Basic realm="site"')
    handler.send_header("Content-Length", 0)
    handler.end_headers()
    return True


def in_the_registry(registry):
    """Each manifest, and each attached document."""
    found = {}
    for repository in registry.get("_catalog").json()["repositories"] or ():
        pending = [f"{repository}/manifests/{tag}" for tag in registry.tags(repository)]
        for path in pending:
            found[path] = (reply := registry.get(path)).content
            document = reply.json() if "/manifests/" in path else {}
            pending += (f"{repository}/manifests/{part['digest']}" for part in document.get("manifests", ()))
            pending += (f"{repository}/blobs/{part['digest']}" for part in document.get("layers", ()))
    return found


def source_with(workspace, keys, script):
    workspace.write("code/a", "")
    workspace.extend(
        f"sources: {{code: {{path: code, {keys}, builder: script, script: 'mkdir $DESTDIR/app; {script}'}}}}"
    )


@pytest.mark.parametrize("keys", ["secrets: [API_TOKEN]", f"env: {{API_TOKEN: {MARK}}}"])
@pytest.mark.parametrize("script", ["echo ${#API_TOKEN} >$DESTDIR/app/length", "echo $API_TOKEN; false"])
def test_a_secret_for_a_build(with_shell, registry, crane, keys, script):
    source_with(with_shell, keys, f"cat /proc/1/cmdline >$DESTDIR/app/arguments; {script}")
    with_shell.env |= registry.env | {"API_TOKEN": MARK, "ENVKILN_CRANE": str(crane)}
    printed = all_that_is_printed(with_shell, registry)
    assert leaks(printed | written(with_shell) | in_the_registry(registry)) == []
    if script.endswith("false"):
        assert b"${API_TOKEN}" in printed["build"]
    else:
        assert files_of(with_shell)["app/length"] == f"{len(MARK)}\n"


def test_a_secret_is_in_no_key_and_is_needed_only_to_build(with_shell):
    source_with(with_shell, "secrets: [KEY]", "echo >$DESTDIR/app/a")
    assert "needs the variable KEY" in with_shell.envkiln("build", status=2).stderr
    with_shell.envkiln("build", env={"KEY": MARK})
    assert all(layer["reused"] for layer in with_shell.json("build", "--output", "another")[0]["layers"])


def test_a_build_that_writes_its_secret_is_refused(with_shell):
    source_with(with_shell, "secrets: [KEY]", "echo key=$KEY >$DESTDIR/app/settings")
    assert "wrote the secret KEY into /app/settings" in with_shell.envkiln("build", status=1, env={"KEY": MARK}).stderr
    assert leaks(written(with_shell)) == []


@pytest.mark.parametrize("status", [401, 403, 404, pytest.param(500, marks=pytest.mark.slow)])
def test_a_secret_for_debians_mirror_or_a_registry(made_up, repository, registry, crane, status):
    def repeating(handler):
        return (
            "/channel" not in handler.path
            and "/conda-forge" not in handler.path
            and answer(handler, status, str(handler.headers).encode())
        )

    host = repository.url.removeprefix("http://")
    made_up.envkiln("build")
    repository.faults[EVERY_REQUEST] = repeating
    replace(registry, address=host).log_in(MARK)
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    printed = {"publish": made_up.envkiln("-v", "publish", "--to", f"{host}/site", status=1).stderr.encode()}
    made_up.edit("base: oci:../base", "os: debian-12")
    made_up.env["ENVKILN_DEBIAN_MIRROR"] = f"http://someone:{MARK}@{host}/debian"
    printed["lock"] = "".join(made_up.fork("-v", "lock").communicate()).encode()
    assert leaks(printed | written(made_up)) == []
