import json
import tarfile
from datetime import date

import pytest

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.image.layout import Layout
from envkiln.image.local import is_local, open_local
from envkiln.judge.audit import store
from envkiln.judge.audit.auditor import audit_image
from envkiln.judge.audit.evidence import scan
from envkiln.judge.audit.policy import read_policy
from envkiln.judge.audit.store import cached_audit
from envkiln.spec.needs import shipped_needs
from support.images import GPU_ENV, blob_of, fatbin, image_of, tar_of

LOOPS = tar_of(("a", "-> a"), ("b\x1b[2J", "-> b\x1b[2J"))
KEY = tar_of(("id", b"-----BEGIN PRIVATE KEY-----\n" + b"A" * 64))


@pytest.fixture
def layout(tmp_path):
    made = Layout(tmp_path / "oci")
    made.put("app:1", image_of([blob_of(tmp_path, LOOPS)]))
    return made


def test_a_built_cell_is_clean_until_conda_shadows_the_system(tiny, like_tiny):
    assert [finding for finding in tiny.json("audit")["findings"] if finding["severity"] != "note"] == []
    image = tiny.project.images.last(tiny.project.cell("tiny"))
    shadowed = image_of(image.layers, image.env | {"LD_LIBRARY_PATH": "/opt/conda/lib"})
    like_tiny.project.layout.put("tiny:py3.12-cpu", shadowed)
    [finding] = [finding for finding in like_tiny.json("audit", "tiny")["findings"] if finding["severity"] != "note"]
    assert finding["id"] == "conda-shadows-system" and "bash" in finding["message"]
    assert "/opt/conda/lib/libtinfo" in like_tiny.shell("tiny", "cat /proc/$$/maps; true")


def test_json_status_fleet_and_waivers(workspace, root, tmp_path):
    root.cuda_library("/usr/lib/libops.so", fatbin([70, 80], [80]))
    Layout(tmp_path / "oci").put("app", image_of([blob_of(tmp_path, root.tar())], GPU_ENV))
    workspace.write("fleet.yaml", "nodes: {old: {gpu: P100, driver: 550}, new: {gpu: A100, driver: 550}}")
    words = "audit", f"oci:{tmp_path}/oci", "--node", "old"
    result = workspace.json(*words, status=1)
    assert result.pop("kernels") == {"/usr/lib/libops.so": {"sm": [70, 80], "ptx": [80]}}
    [finding] = result.pop("findings")
    assert not result and "P100" in finding.pop("message")
    assert finding == {"id": "gpu-unsupported", "severity": "error", "path": "/usr/lib/libops.so"}
    workspace.write("audit.yaml", "waivers: [{id: gpu-unsupported, reason: soon retired, expires: 2999-01-01}]")
    assert "soon retired" in workspace.envkiln(*words, "-v").stdout


def test_an_image_in_a_registry(workspace, layout, registry):
    registry.crane("push", layout.path, reference := f"{registry.address}/team/app:1")
    assert workspace.json("audit", reference, env=registry.env) == workspace.json("audit", layout.path)


def test_names_from_the_image_do_not_steer_the_terminal(workspace, layout):
    assert r"/b\x1b[2J" in workspace.envkiln("audit", layout.path).stdout


@pytest.mark.parametrize(
    ("more", "today", "severity", "words"),
    [
        ("", date(2030, 1, 31), "note", "waived until 2030-01-31 (a test key)"),
        ("", date(2030, 2, 1), "error", "expired on 2030-01-31"),
        (", path: /i*, image: 'app:*'", date(2030, 1, 1), "note", "waived"),
        (", path: /other", date(2030, 1, 1), "error", "a private key"),
        (", image: other", date(2030, 1, 1), "error", "a private key"),
    ],
)
def test_waivers(audit, workspace, more, today, severity, words):
    text = f"\ufeffwaivers:\r\n- {{id: private-key, reason: a test key, expires: 2030-01-31{more}}}\r\n"
    [finding] = audit(KEY, policy=read_policy(workspace.write("audit.yaml", text)), name="app:1", today=today).findings
    assert finding.severity == severity and words in finding.message


@pytest.mark.parametrize(
    ("waiver", "words"),
    [
        ("id: private-key, expires: 2030-01-01", "'reason' is missing"),
        ("id: private-key, reason: ' ', expires: 2030-01-01", "is not a reason"),
        ("id: private-key, reason: r", "'expires' is missing"),
        ("id: private-key, reason: r, expires: 01/02/2030", "year-month-day"),
        ("id: private-key, reason: r, expires: 2030-02-30", "is not a valid date"),
        ("id: private-keys, reason: r, expires: 2030-01-01", "did you mean 'private-key'"),
    ],
)
def test_bad_waivers(workspace, waiver, words):
    with pytest.raises(InputError) as caught:
        read_policy(workspace.write("audit.yaml", f"waivers:\n- {{{waiver}}}"))
    assert words in str(caught.value) and caught.value.origin.line == 2


def test_each_layer_is_scanned_once(tmp_path, cache, monkeypatch):
    scanned, real = [], scan.scan_layer
    monkeypatch.setattr(store, "scan_layer", lambda layer, advance: scanned.append(layer.diff_id) or real(layer))
    base, top = blob_of(tmp_path, LOOPS), blob_of(tmp_path, KEY)
    assert cached_audit(image_of([base]), cache, shipped_needs()) is None
    first = audit_image(image_of([base]), cache)
    assert cached_audit(image_of([base]), cache, shipped_needs()) == first
    assert len(audit_image(image_of([base, top]), cache).findings) == 3
    assert scanned == [base.diff_id, top.diff_id]


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:30] + b"????" + data[34:]])
def test_a_damaged_layer(layout, cache, is_cached, damage):
    if is_cached:
        audit_image(open_local(str(layout.path)), cache)
    [layer] = open_local(str(layout.path)).layers
    data = layer.path.read_bytes()
    layer.path.unlink()
    layer.path.write_bytes(damage(data))
    with pytest.raises(EnvkilnError, match=f"the layer {layer.digest} is damaged"):
        audit_image(open_local(str(layout.path)), cache)


def test_archives_give_what_the_layout_does(layout, tmp_path, cache):
    with tarfile.open(tmp_path / "oci.tar", "w") as archive:
        archive.add(layout.path, ".")
    config = image_of([blob_of(tmp_path, LOOPS)] * 2).config_bytes
    manifest = json.dumps([{"Config": "c.json", "RepoTags": ["app:1"], "Layers": ["1/layer.tar", "2/layer.tar"]}])
    entries = ("1/layer.tar", LOOPS), ("2/layer.tar", "-> ../1/layer.tar"), ("c.json", config)
    (tmp_path / "docker.tar").write_bytes(tar_of(*entries, ("manifest.json", manifest.encode())))
    targets = "docker-archive:{}/docker.tar:app:1", "{}/docker.tar", "oci-archive:{}/oci.tar", "oci:{}/oci:app:1"
    results = [audit_image(open_local(target.format(tmp_path)), cache) for target in targets]
    assert len(results[0].findings) == 2 and all(result == results[0] for result in results)


def test_choosing_among_images_and_platforms(layout, tmp_path):
    for architecture in ("amd64", "arm64"):
        layout.put("both", image_of([], architecture=architecture))
    assert open_local(f"oci:{layout.path}:both", "linux/arm64").architecture == "arm64"
    with pytest.raises(InputError, match="app:1, both"):
        open_local(f"oci:{layout.path}")
    with pytest.raises(InputError, match="did you mean 'app:1'"):
        open_local(f"oci:{layout.path}:app:2")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a valid tar archive"),
        (b"\x1f\x8b\x08", "run gunzip"),
        (tar_of(("etc/passwd", b"")), "contains no image"),
        (tar_of(("index.json", b"{")), "damaged index"),
        (tar_of(("index.json", b'{"manifests": [{"digest": "sha256:../../x"}]}')), "not a digest"),
        (tar_of(("manifest.json", b'[{"Config": "c", "Layers": []}]')), "lacks c"),
    ],
    ids=range(6),
)
def test_what_is_not_an_image(tmp_path, content, words):
    (tmp_path / "image.tar").write_bytes(content)
    with pytest.raises(EnvkilnError, match=words):
        open_local(str(tmp_path / "image.tar"))


def test_a_repository_named_like_an_archive_can_be_told_from_one():
    assert is_local("r.example/app.tar:1") and not is_local("docker://r.example/app.tar:1")
