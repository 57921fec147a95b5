import base64
import json
import os
import random
import subprocess

import pytest

from envkiln.store.cache import Cache
from envkiln.tools import tool
from support.made_up import CELL

pytestmark = [pytest.mark.slow, pytest.mark.needs("docker-registry")]


@pytest.fixture
def cosign(built, secure_registry, cache_path):
    built.env |= secure_registry.env | {"COSIGN_PASSWORD": "open sesame", "HOME": str(built.path)}
    program = tool("cosign", Cache(cache_path))
    built.env["ENVKILN_COSIGN"] = str(program)

    def run(*words):
        return subprocess.run([program, *words], cwd=built.path, env=os.environ | built.env, capture_output=True)

    # With a root of its own, cosign has no need of Sigstore's servers.
    (built.path / "root.json").write_text('{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    for name in ("ours", "other"):
        run("generate-key-pair", f"--output-key-prefix={name}").check_returncode()
    return lambda *words: run(*words, "--trusted-root=root.json", "--insecure-ignore-tlog")


def test_cosign_accepts_the_signature_and_the_attestations(built, secure_registry, cosign):
    words, image = ["publish", "--to", secure_registry.address, "--sign=ours.key"], f"{secure_registry.address}/{CELL}"
    assert built.json(*words)[0]["digest"] == built.json("build")[0]["digest"]

    claims = json.loads(cosign("verify", "--key=ours.pub", image).stdout)
    assert "https://sigstore.dev/cosign/sign/v1" in [claim["critical"]["type"] for claim in claims]
    assert cosign("verify", "--key=other.pub", image).returncode
    expected = {
        "cyclonedx": built.json("sbom", CELL),
        "slsaprovenance1": built.json("sbom", CELL, "--provenance")["predicate"],
    }
    for kind, predicate in expected.items():
        envelope = json.loads(cosign("verify-attestation", "--key=ours.pub", f"--type={kind}", image).stdout)
        assert json.loads(base64.b64decode(envelope["payload"]))["predicate"] == predicate

    writes = secure_registry.writes()
    built.envkiln(*words)
    assert secure_registry.writes() == writes

    built.envkiln(*words, "--sign=other.key")
    assert cosign("verify", "--key=other.pub", image).returncode == 0


@pytest.mark.parametrize("key", ["ours.key", "ours.pub", "missing.key", ""])
def test_a_key_that_does_not_open_stops_it_before_any_push(built, secure_registry, cosign, key):
    words = ["publish", "--to", secure_registry.address, f"--sign={key}"]
    assert "can't use the signing key" in built.envkiln(*words, env={"COSIGN_PASSWORD": "wrong"}, status=2).stderr
    assert not secure_registry.writes()


def test_with_a_v2_index_the_manifest_that_nodes_run_is_signed(built, repository, secure_registry, cosign):
    repository.conda("big", files={"share/big": random.Random(1).randbytes(2_500_000)})
    built.extend("conda: [big]")
    built.envkiln("lock")
    built.envkiln("publish", "--to", secure_registry.address, "--sign=ours.key", "--lazy=v2")
    for entry in secure_registry.get("fake/manifests/py3.12-cpu").json()["manifests"]:
        assert not cosign("verify", "--key=ours.pub", f"{secure_registry.address}/fake@{entry['digest']}").returncode
