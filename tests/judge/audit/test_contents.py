"""Keys, layers, and the records of Python's installers."""

import json
import subprocess

import pytest

from envkiln.judge.audit.policy import AuditPolicy
from support.images import tar_of

SITE = "usr/local/lib/python3.11/site-packages"


def distribution(name, version, *requires, site=SITE, files=()):
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requires)]
    record = "".join(f"{path},sha256={digest * 43},1\n" for path, digest in files)
    folder = f"{site}/{name}-{version}.dist-info"
    return tar_of((f"{folder}/METADATA", "\n".join(lines).encode()), (f"{folder}/RECORD", record.encode()))


@pytest.mark.needs("ssh-keygen")
def test_host_keys_stay_in_the_layer_that_made_them(root, found):
    path = "/etc/ssh/ssh_host_ed25519_key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", root / path], check=True)
    removal = tar_of(("etc/ssh/.wh.ssh_host_ed25519_key", b""))
    assert found(root) == found(root, removal) == [("ssh-host-key", "error", path)]
    (root / path).unlink()
    assert found(root) == []


@pytest.mark.needs("openssl")
def test_private_keys_are_found_and_never_shown(audit, found):
    key = subprocess.check_output(["openssl", "genpkey", "-algorithm", "ed25519"])
    account = json.dumps({"type": "service_account", "private_key": key.decode()}).encode()
    result = audit(
        tar_of(("root/.ssh/id", key), ("app/account.json", account), ("app/key.txt", key.replace(b"\n", b"\r\n")))
    )
    assert [error.path for error in result.errors] == ["/app/account.json", "/app/key.txt", "/root/.ssh/id"]
    assert key.splitlines()[1].decode() not in json.dumps(result.as_json())
    assert found(tar_of((f"{SITE}/web/test/test.key", key))) == [("private-key", "note", f"/{SITE}/web/test/test.key")]
    assert found(tar_of(("app/parse.py", b'START = "-----BEGIN PRIVATE KEY-----"\n'))) == []


@pytest.mark.parametrize(("count", "severities"), [(100, []), (101, ["warning"]), (126, ["error"])])
def test_too_many_layers(found, count, severities):
    assert found(*[tar_of()] * count) == [("too-many-layers", severity, "layers") for severity in severities]


def test_a_large_layer(root, found):
    [(name, _, path)] = found(root, policy=AuditPolicy(max_layer_gb=0.0001))
    assert name == "large-layer" and path.startswith("sha256:")


@pytest.mark.parametrize(
    ("requirement", "is_met"),
    [
        ("Typing.Extensions>=4", True),
        ("typing-extensions>=5", False),
        ("absent", False),
        ("absent; extra == 'test'", True),
        ("absent; python_version < '3.11'", True),
        ("absent; python_version >= '3.11' and sys_platform == 'linux'", False),
        ("not a requirement (", True),
    ],
)
def test_requirements(found, requirement, is_met):
    findings = found(distribution("app", "1", requirement), distribution("typing_extensions", "4.9"))
    assert findings == ([] if is_met else [("unmet-requirement", "warning", f"/{SITE}/app-1.dist-info/METADATA")])


@pytest.mark.parametrize(("shares", "count"), [("true", 0), ("false", 1)])
def test_a_virtual_environment_sees_the_system_only_if_told(found, shares, count):
    config = tar_of(("venv/pyvenv.cfg", f"include-system-site-packages = {shares}\n".encode()))
    app = distribution("app", "1", "six", site="venv/lib/python3.11/site-packages")
    assert len(found(distribution("six", "1.16"), config, app)) == count


@pytest.mark.parametrize(
    ("path", "digest", "severities"),
    [("cv2/cv2.abi3.so", "B", ["warning"]), ("cv2/cv2.abi3.so", "A", []), ("LICENSE", "B", ["note"])],
)
def test_two_packages_claim_one_file(found, path, digest, severities):
    layers = distribution("one", "1", files=[(path, "A")]), distribution("two", "1", files=[(path, digest)])
    assert found(*layers) == [("file-conflict", severity, f"/{SITE}/{path}") for severity in severities]


def test_numpy_headers_tell_which_abi(root, found):
    path = f"/{SITE}/fast.cpython-311-x86_64-linux-gnu.so"
    check = 'char a[] = "module compiled against ABI version 0x%x";'
    root.library(path, check)
    assert found(root, distribution("numpy", "2.1.0")) == [("numpy-abi", "error", path)]
    assert found(root, distribution("numpy", "1.26.4")) == []
    root.library(path, check + 'char b[] = "numpy._core._multiarray_umath";')
    assert found(root, distribution("numpy", "2.1.0")) == []
