"""`models`, and `files` with `url`, from a line of the matrix to an image's layers."""

import hashlib
import json
import shutil
import socket
import tarfile

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from envkiln.model.lock import HubFile, LockedModel, ModelFile
from envkiln.plan.downloads import plan_downloads
from envkiln.store.fetch.hub import Hub
from support.hub import TOKEN, hub_for
from support.made_up import CELL, in_edition

FILES = {
    "config.json": '{"a": 1}',
    "tokenizer.json": "{}",
    "model.safetensors": "safe weights",
    "pytorch_model.bin": "pickled weights",
    "onnx/model.onnx": "onnx weights",
}
FIRST_LINE = 7
"""Of those that a test adds to the matrix."""


@pytest.fixture
def hub(made_up):
    with hub_for(made_up) as started:
        started.publish("acme/tiny", FILES)
        started.plain["/data/words.txt"] = b"some words"
        yield started


def lock_of(workspace):
    return json.loads(workspace.lock_file.read_text())


def entries_of(workspace, cell=0):
    """Each path of the built image, with its header and bytes."""
    project, found = workspace.project, {}
    for layer in project.images.last(project.cells()[cell]).layers:
        with tarfile.open(layer.path) as archive:
            found |= {one.name: (one, archive.extractfile(one).read() if one.isfile() else b"") for one in archive}
    return found


def blobs_of(workspace, cell=0):
    return {data.decode() for path, (one, data) in entries_of(workspace, cell).items() if "/blobs/" in path}


def test_a_lock_pins_one_format_and_its_licence_and_downloads_no_weights(made_up, hub):
    def denied():
        (violation,) = made_up.json("scan", "--licences", status=1)["policy"]["violations"]
        return violation["cause"]

    made_up.write("scan.yaml", "deny: {licences: [Apache-*]}")
    made_up.extend("models: acme/tiny")
    said = made_up.envkiln("lock")
    (model,) = lock_of(made_up)["models"]
    assert (model["commit"], model["license"]) == (hub.repos["acme/tiny"].refs["main"], "apache-2.0")
    assert model["files"] == [
        {"path": path, "sha256": hashlib.sha256(FILES[path].encode()).hexdigest(), "size": len(FILES[path])}
        for path in ("config.json", "model.safetensors", "tokenizer.json")
    ]
    assert "pytorch_model.bin" in said.stdout + said.stderr
    assert "acme/tiny" in denied()
    assert not hub.large_downloads
    made_up.envkiln("build")
    assert "acme/tiny" in denied()
    assert blobs_of(made_up) == {FILES[file["path"]] for file in model["files"]}
    text = made_up.envkiln("sbom", CELL).stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    (listed,) = (one for one in json.loads(text)["components"] if one["type"] == "machine-learning-model")
    assert listed["purl"] == f"pkg:huggingface/acme/tiny@{model['commit']}"
    assert listed["licenses"] == [{"expression": "Apache-2.0"}]
    assert "acme/tiny" in made_up.envkiln("render", status=2).stderr


def test_pins_stay_until_they_are_updated_and_need_no_solve(made_up, hub, repository):
    made_up.extend(f"models: [{{repo: acme/tiny}}]\nfiles: {{/data/: {{url: '{hub.storage}/data/words.txt'}}}}")
    made_up.envkiln("lock")
    first = lock_of(made_up)
    newer = hub.publish("acme/tiny", FILES | {"config.json": "{}"})
    hub.plain["/data/words.txt"] = b"other words"
    made_up.env["CONDA_CHANNEL_ALIAS"] = made_up.env["PIP_INDEX_URL"] = f"{hub.storage}/no-packages"
    made_up.edit("acme/tiny", "acme/tiny, only: onnx/*")
    assert "acme/tiny" in "".join(made_up.project.locks.why_stale(made_up.project.cells()[0]))
    made_up.envkiln("lock")
    (model,) = lock_of(made_up)["models"]
    assert (model["commit"], lock_of(made_up)["downloads"]) == (first["models"][0]["commit"], first["downloads"])
    assert [file["path"] for file in model["files"]] == ["config.json", "onnx/model.onnx", "tokenizer.json"]
    shutil.copy(made_up.lock_file, made_up.path / "before.json")
    made_up.envkiln("lock", "--update", "acme/tiny")
    (changed,) = made_up.json("diff", "before.json")["cells"]
    assert [(one["kind"], one["name"]) for one in changed["packages"]] == [("model", "acme/tiny")]
    assert (lock_of(made_up)["models"][0]["commit"], lock_of(made_up)["downloads"]) == (newer, first["downloads"])
    made_up.envkiln("lock", "--update", "/data/words.txt")
    assert lock_of(made_up)["downloads"][0]["sha256"] == hashlib.sha256(b"other words").hexdigest()
    assert not [path for _, _, path, _ in hub.requests if "no-packages" in path]


def test_a_download_has_its_mode_and_owner_and_keeps_the_systems_links(with_shell, hub):
    with_shell.env["DATA"] = hub.storage
    with_shell.write("etc/words", "an older copy")
    with_shell.extend("""
        files:
          /bin/: {url: '${DATA}/data/words.txt?download=1', mode: 750, owner: '7:8'}
          /etc/words: {url: '${DATA}/data/words.txt'}
          /etc: etc
        run: [cp /etc/words /copied]
        workdir: /srv
    """)
    with_shell.envkiln("build")
    entries = entries_of(with_shell)
    words, plain = entries["usr/bin/words.txt"][0], entries["etc/words"][0]
    assert (words.mode, words.uid, words.gid, plain.mode, plain.uid) == (0o750, 7, 8, 0o644, 0)
    assert entries["bin"][0].issym()
    assert entries["copied"][1] == b"some words"
    with_shell.edit("/etc/words: ", "/srv: ")
    with_shell.envkiln("lock")
    assert f"matrix.yaml:{FIRST_LINE + 2}:" in with_shell.envkiln("build", status=2).stderr


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("acme/absent", "no model acme/absent"),
        ("acme/private", "no model acme/private"),
        ("acme/gated", "acme/gated is gated"),
        ("{repo: acme/tiny, revision: v9}", "no revision v9"),
        ("{repo: acme/tiny, only: '*.gguf'}", "no file '*.gguf'"),
        ("acme/tiny\n  - {repo: Acme/Tiny, revision: v9}", "has Acme/Tiny twice"),
        ("https://example.org/acme/tiny", "not a model's name"),
    ],
)
def test_a_wrong_model_is_named_with_its_line(made_up, hub, line, named):
    hub.publish("acme/private", FILES, private=True)
    hub.publish("acme/gated", FILES, gated="manual")
    made_up.extend(f"models:\n  - {line}")
    before = made_up.files()
    said = made_up.envkiln("lock", status=2).stderr
    assert f"matrix.yaml:{FIRST_LINE + 1 + line.count(chr(10))}:" in said
    assert named in said
    assert "127.0.0.2" not in said
    assert made_up.files() == before


def test_a_page_in_place_of_the_file_is_refused_unless_its_hash_is_stated(made_up, hub):
    hub.plain["/blob/a.pt"] = b"\n<!DOCTYPE html><title>Sign in</title>"
    made_up.extend(f"files: {{/a.pt: {{url: '{hub.storage}/blob/a.pt'}}}}")
    said = made_up.envkiln("lock", status=2).stderr
    assert f"matrix.yaml:{FIRST_LINE}:" in said and "a web page" in said
    made_up.edit("{url", "{" + said.split("`")[1] + ", url")
    made_up.envkiln("lock")


def test_an_error_shows_no_part_of_a_variables_address_but_the_host(made_up):
    made_up.extend("files: {/a.pt: {url: '${LINK}'}}")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        link = f"http://127.0.0.1:{deaf.getsockname()[1]}/a-share-token/a.pt"
        said = made_up.envkiln("lock", status=1, env={"LINK": link}).stderr
    assert "${LINK}" in said and "a-share-token" not in said


def test_a_file_whose_hash_has_changed_is_named_with_its_line(made_up, hub):
    made_up.extend(f"models: acme/tiny\nfiles: {{/words: {{url: '{hub.storage}/data/words.txt'}}}}")
    made_up.envkiln("lock")
    shutil.rmtree(made_up.cache / "downloads")
    hub.plain["/data/words.txt"] = b"other words"
    said = made_up.envkiln("build", status=1).stderr
    assert f"matrix.yaml:{FIRST_LINE + 1}:" in said
    made_up.envkiln(*said.split("`envkiln ")[1].partition("`")[0].split())
    hub.plain |= {path: b"tampered" for path in hub.plain if path.startswith("/large/")}
    shutil.rmtree(made_up.cache / "downloads")
    said = made_up.envkiln("build", status=1).stderr
    assert f"matrix.yaml:{FIRST_LINE}:" in said
    assert "model.safetensors" in said


def test_the_token_and_the_mirror_reach_no_output_and_no_other_host(made_up, hub):
    hub.publish("acme/gated", FILES, gated="manual", private=True)
    (home := made_up.path.with_name("hf-home")).mkdir()
    (home / "token").write_text(TOKEN + "\n")
    made_up.extend("models: acme/gated")
    runs = [made_up.envkiln("-v", "build"), made_up.envkiln("sbom", CELL)]
    assert hub.large_downloads
    assert {server for server, _, _, headers in hub.requests if "Authorization" in headers} == {hub.url}
    shutil.rmtree(made_up.cache)
    (home / "token").write_text("hf_aTokenThatWasRevoked")
    runs.append(made_up.envkiln("-v", "build", status=2))
    texts = [*(run.stdout + run.stderr for run in runs), made_up.lock_file.read_text()]
    texts += (data.decode(errors="replace") for _, data in entries_of(made_up).values())
    for secret in (TOKEN, "hf_aTokenThatWasRevoked", "127.0.0.2", "signature="):
        assert not [text for text in texts if secret in text]


def test_a_vendored_copy_builds_the_same_image_offline(made_up, hub, monkeypatch):
    made_up.extend(f"models: acme/tiny\nfiles: {{/words: {{url: '{hub.storage}/data/words.txt'}}}}")
    digest = made_up.json("build")[0]["digest"]
    monkeypatch.setattr("envkiln.build.vendor.all_pins", list)
    made_up.project.vendor(made_up.project.cells(), to=str(made_up.path / "vendored"))
    shutil.rmtree(made_up.cache)
    shutil.rmtree(made_up.layout)
    hub.requests.clear()
    assert made_up.json("build", "--offline", "--vendor", "vendored")[0]["digest"] == digest
    assert not hub.requests


def test_a_child_keeps_its_parents_models_and_adds_its_own(made_up, hub):
    hub.publish("acme/other", {"model.safetensors": "other weights"})
    made_up.extend("models: acme/tiny")
    made_up.matrix.write_text(
        made_up.matrix.read_text()
        + f"  kid:\n    extends: {CELL}\n    models: [acme/other, {{repo: acme/tiny, only: onnx}}]\n"
    )
    made_up.envkiln("build")
    assert blobs_of(made_up, 1) == blobs_of(made_up, 0) | {"other weights", "onnx weights"}
    assert len(hub.large_downloads) == 3


def test_an_sbom_drops_a_download_that_a_child_replaces_and_an_export_names_what_it_lacks(made_up, hub):
    url = f"{hub.storage}/data/words.txt"
    made_up.write("data/a.txt", "the child's")
    made_up.extend(f"models: acme/tiny\nfiles: {{/data/a.txt: {{url: '{url}'}}, /data/b.txt: {{url: '{url}'}}}}")
    made_up.matrix.write_text(made_up.matrix.read_text() + "  kid: {extends: fake, files: {/data: {from: data}}}\n")
    made_up.envkiln("build", "kid")
    components = json.loads(made_up.envkiln("sbom", "kid").stdout)["components"]
    assert [one["name"] for one in components if one["type"] == "file"] == ["/data/b.txt"]
    (exported,) = made_up.json("lock", "fake", "--export", "conda-explicit")
    assert all(name in " ".join(exported["export"]["warnings"]) for name in ("acme/tiny", "/data/a.txt"))


@pytest.mark.slow
def test_an_earlier_edition_refuses_them_until_it_is_upgraded(made_up, hub):
    in_edition(made_up, 2)
    made_up.extend("models: acme/tiny")
    assert "lock --upgrade" in made_up.envkiln("lock", status=2).stderr
    made_up.envkiln("lock", "--upgrade")
    assert lock_of(made_up)["models"]


@pytest.mark.slow
def test_a_package_that_needs_a_model_is_warned_of_until_there_is_one(made_up, hub, repository):
    repository.conda_python("sentence-transformers", "5.0")
    made_up.extend("conda: [sentence-transformers]")
    assert "`models" in made_up.envkiln("lock").stderr
    made_up.extend("models: acme/tiny")
    assert "`models" not in made_up.envkiln("build").stderr
    assert "data-at-first-use" not in made_up.envkiln("audit", "--json").stdout


def test_shards_share_a_few_layers_that_outlive_a_commit(made_up):
    made_up.envkiln("lock")
    (cell,) = (project := made_up.project).cells()

    def layers(commit):
        shards = tuple(ModelFile(path=f"{n:02}.safetensors", sha256=f"{n:064}", size=5 * 10**9) for n in range(30))
        models = (LockedModel(repo="acme/large", commit=commit * 40, files=shards),)
        return plan_downloads(cell, project.locks.read(cell).model_copy(update={"models": models}), ()).others

    first, second = layers("a"), layers("b")
    assert sorted(len(layer.files) for layer in first) == [0, 4, 4, 4, 4, 4, 4, 6]
    assert [one.key == other.key for one, other in zip(first, second, strict=True)] == [*[True] * 7, False]


def test_a_file_too_large_for_plain_http_comes_through_the_client(made_up, hub, tmp_path, monkeypatch):
    for name, value in made_up.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    commit, sha256 = hub.repos["acme/tiny"].refs["main"], hashlib.sha256(b"safe weights").hexdigest()
    pin = HubFile(repo="acme/tiny", commit=commit, path="model.safetensors", sha256=sha256, size=10**11)
    assert Hub().download(pin, tmp_path / "file", lambda _: None) == sha256
