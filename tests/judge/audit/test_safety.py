"""Variables that turn off a safety default, in anyone's image."""

import pytest

from envkiln.image.labels import REPRODUCIBLE
from envkiln.image.layout import Layout
from support.images import blob_of, image_of

TORCH_LOAD = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


@pytest.mark.parametrize(
    ("torch", "env", "is_ours", "severity"),
    [
        ("2.10.0", {TORCH_LOAD: "1"}, True, "error"),
        ("2.6.0a0+df5bbc0.nv24.12", {TORCH_LOAD: "True"}, False, "error"),
        ("2.5.1", {TORCH_LOAD: "1"}, False, "warning"),
        ("2.10.0", {TORCH_LOAD: "0", "CONDA_SSL_VERIFY": "/etc/ssl/ours.pem"}, False, None),
        ("2.10.0", {"GIT_SSL_NO_VERIFY": "0"}, False, "warning"),
    ],
)
def test_the_audit_names_them(workspace, root, tmp_path, torch, env, is_ours, severity):
    root.distribution("/usr/lib/python3.12/site-packages", "torch", version=torch)
    settings = {"Labels": {REPRODUCIBLE: "true"}} if is_ours else None
    Layout(tmp_path / "oci").put("app", image_of([blob_of(tmp_path, root.tar())], env, None, settings))
    findings = workspace.json("audit", f"oci:{tmp_path}/oci", status=int(severity == "error"))["findings"]
    found = [one for one in findings if one["id"] == "unsafe-variable"]
    assert [one["severity"] for one in found] == [severity] * bool(severity)
    assert all(("envkiln lock --upgrade" in one["message"]) == is_ours for one in found)
