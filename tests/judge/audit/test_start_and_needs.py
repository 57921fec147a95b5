"""Whether a container starts, and has what its packages don't say that they need."""

import pytest

from envkiln.judge.audit.policy import policy_beside
from envkiln.spec.fleet import read_fleet
from support.images import GPU_ENV

SITE = "/usr/lib/python3.12/site-packages"
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


def script(root, path, text):
    root.write(path, text)
    (root / path).chmod(0o755)


def fleet_of(tmp_path, node):
    (tmp_path / "fleet.yaml").write_text(f"nodes: {{one: {{{node}}}}}")
    return read_fleet(tmp_path / "fleet.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#!/usr/bin/app\n", None),
        ("#!/opt/gone/python\n", "/opt/gone/python is missing"),
        ("#!/usr/bin/app\r\n", "CRLF"),
        ("#!/usr/bin/linked\n", "links to /nowhere"),
    ],
)
def test_a_commands_interpreter(root, bwrap, audit, text, cause):
    root.program("/usr/bin/app", "int main(void) {}")
    root.link("/usr/bin/linked", "/nowhere")
    script(root, "/usr/bin/serve", text)
    assert (root.run(bwrap, "/usr/bin/serve").returncode == 0) == (cause is None)
    errors = audit(root, settings={"Cmd": ["serve"]}).errors
    assert [(one.id, cause in one.problem) for one in errors] == ([("bad-command", True)] if cause else [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"User": "worker:staff"}, []),
        ({"User": "12345:12345"}, []),
        ({"User": "nobodyhere"}, [("unknown-user", "error", "USER")]),
        ({"User": "worker:none"}, [("unknown-user", "error", "USER")]),
        ({"WorkingDir": "/etc/passwd"}, [("bad-workdir", "error", "/etc/passwd")]),
        ({"Cmd": ["python train.py"]}, [("bad-command", "error", "CMD")]),
        ({"Entrypoint": ["/etc/passwd"], "Cmd": ["anything"]}, [("bad-command", "error", "ENTRYPOINT")]),
    ],
)
def test_the_settings_that_a_runtime_refuses(root, found, settings, expected):
    root.write("/etc/passwd", "worker:x:1000:1000::/:/bin/sh\n")
    root.write("/etc/group", "staff:x:50:\n")
    assert found(root, settings=settings) == expected


def test_an_environment_whose_python_is_gone(root, found):
    root.write("/venv/pyvenv.cfg", "home = /usr/local/bin\n")
    root.link("/venv/bin/python", "/usr/local/bin/python3.9")
    assert found(root, env={"PATH": "/venv/bin"}) == [("dangling-link", "error", "/venv/bin/python")]


def test_a_client_with_no_authorities(root, found):
    root.program("/usr/bin/curl", "int main(void) {}")
    assert found(root) == [("no-certificates", "warning", BUNDLE)]
    root.write(BUNDLE, "one")
    assert found(root) == []


def test_a_limit_that_metadata_lacks(root, audit, found):
    root.distribution(SITE, "tensorboard", version="2.20.0")
    root.distribution(SITE, "setuptools", version="82.0.0")
    [finding] = audit(root).errors
    assert "pkg_resources" in finding.problem and "pip: ['setuptools<82']" in finding.fix


@pytest.mark.parametrize(("top", "severity"), [("from .event_pb2 import Event", "error"), ("", "warning")])
def test_generated_code_that_protobuf_refuses(root, found, top, severity):
    root.write(code := f"{SITE}/board/event_pb2.py", "_descriptor.FieldDescriptor(\n")
    root.write(f"{SITE}/board/__init__.py", top)
    root.distribution(SITE, "board", code)
    root.distribution(SITE, "protobuf", version="4.25.0")
    assert found(root) == [("old-protobuf-code", severity, code)]
    assert found(root, env={"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}) == []


@pytest.mark.parametrize(
    ("package", "name", "use"),
    [
        ("numba", "unwritable-cache", "any-uid"),
        ("torch", "unstated-need", "compile"),
        ("nvidia_nccl_cu12", "unstated-need", "rdma"),
    ],
)
def test_what_fails_in_one_use_is_an_error_only_where_that_is_asked_for(root, found, tmp_path, package, name, use):
    root.distribution(SITE, package, version="2.5")

    def severities(**options):
        return [severity for found_id, severity, _ in found(root, env=GPU_ENV, **options) if found_id == name]

    assert severities() == ["warning"]
    assert severities(settings={"Labels": {"envkiln.uses": use}}) == ["error"]
    assert severities(fleet=fleet_of(tmp_path, f"gpu: A100, driver: 550, uses: [{use}]")) == ["error"]
    (tmp_path / "mixed.yaml").write_text(f"nodes: {{own: {{}}, arm: {{cpu: arm64, uses: [{use}]}}}}")
    assert "error" not in severities(fleet=read_fleet(tmp_path / "mixed.yaml"))


def test_apptainer_brings_the_hosts_home_and_its_libraries(root, found, tmp_path):
    root.program("/usr/bin/python3", "int main(void) {}")
    root.write(BUNDLE, "one")
    root.distribution(SITE, "numpy")
    assert found(root) == [("user-site", "warning", "/usr/bin/python3")]
    fleet = fleet_of(tmp_path, "gpu: A100, driver: 550, runtime: apptainer, glibc: 2.99")
    assert [one[:2] for one in found(root, env=GPU_ENV, fleet=fleet)] == [
        ("user-site", "error"),
        ("host-glibc", "warning"),
    ]


def test_users_add_to_the_table_and_take_from_it(root, audit, tmp_path):
    root.distribution(SITE, "ours")
    root.distribution(SITE, "python_magic")
    assert ["libmagic1" in finding.fix for finding in audit(root).errors] == [True]
    (tmp_path / "needs.yaml").write_text("magic:\nown: {when: ours, programs: {rsync: rsync}, why: it copies with it}")
    [finding] = audit(root, policy=policy_beside(tmp_path / "matrix.yaml")).errors
    assert "apt: [rsync]" in finding.fix


def test_a_renderer_needs_a_back_end_unless_the_image_has_chosen_another(root, audit):
    def problems(env):
        return " ".join(one.problem for one in audit(root, env=env).findings if one.id == "unstated-need")

    root.distribution(SITE, "dm_control")
    assert "MUJOCO_GL=egl" in problems({}) and "libEGL.so.1" in problems({})
    assert not problems({"MUJOCO_GL": "osmesa"}) and not problems({"PYOPENGL_PLATFORM": "osmesa"})
    for name in ("libEGL.so.1", "libGL.so.1", "libOpenGL.so.0"):
        root.library(f"/usr/lib/{name}")
    assert not problems({"MUJOCO_GL": "egl"})
    on_a_gpu = GPU_ENV | {"MUJOCO_GL": "egl"}
    assert "graphics in NVIDIA_DRIVER_CAPABILITIES" in problems(on_a_gpu) and "10_nvidia.json" in problems(on_a_gpu)
    root.write("/usr/share/glvnd/egl_vendor.d/10_nvidia.json", "{}")
    assert not problems(on_a_gpu | {"NVIDIA_DRIVER_CAPABILITIES": "all"})


@pytest.mark.parametrize(
    ("path", "env", "expected"),
    [
        ("/data/tokenizers/punkt_tab.zip", {}, ["warning"]),
        ("/data/tokenizers/punkt_tab.zip", {"NLTK_DATA": "/none:/data/"}, []),
        ("/other/file", {"NLTK_DATA": "/data"}, ["warning"]),
        ("/usr/share/nltk_data/tokenizers/punkt_tab.zip", {}, []),
        ("/root/nltk_data/tokenizers/punkt_tab.zip", {}, ["note"]),
    ],
)
def test_data_that_is_fetched_at_first_use_must_lie_where_any_uid_finds_it(root, found, path, env, expected):
    root.distribution(SITE, "nltk")
    root.write(path, "data")
    assert [severity for name, severity, _ in found(root, env=env) if name == "data-at-first-use"] == expected
