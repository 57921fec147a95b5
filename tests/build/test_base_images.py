"""Cells on a base image. Our own small image stands in for a vendor's."""

import json

import pytest

from support.stacks import linking, lock_of, sdist


@pytest.fixture(scope="module")
def vendor(tiny, tmp_path_factory):
    """Like NGC's: a Python in /opt/conda, a framework in it, and variables."""
    base = tiny.copy_to(tmp_path_factory.mktemp("vendor"))
    site = "/opt/conda/lib/python3.12/site-packages"
    base.extend(f"""
        env: {{VENDOR: acme}}
        labels: {{vendor: acme}}
        files:
          {site}/torch/__init__.py: {{text: "BUILD = 'vendor'"}}
          {site}/torch-1.9.0a0+df837d0.dist-info/METADATA: {{text: "Name: torch\\nVersion: 1.9.0a0+df837d0\\n"}}
    """)
    base.envkiln("build")
    return base


def on(workspace, base, keys=""):
    workspace.write(
        "matrix.yaml", f"environments:\n  top:\n    base: {base}\n    base_python: true\n    python: 3.12\n"
    )
    workspace.extend(keys)
    return workspace


@pytest.mark.slow
def test_a_base_from_a_registry_is_pinned_kept_and_added_to(vendor, workspace, registry, repository):
    registry.crane("push", vendor.layout, reference := f"{registry.address}/acme/pytorch:21.03")
    repository.wheel("addon", requires=["torch>=1.8", "six"])
    keys = f"pytorch: 1.9\napt: [tree]\npip: [addon]\nindexes: [{repository.url}/simple]\nrun: [rm /etc/motd]"
    (built,) = on(workspace, reference, keys).json("build", env=registry.env)
    theirs = [layer["digest"] for layer in vendor.json("build")[0]["layers"]]
    assert [layer["digest"] for layer in built["layers"]][: len(theirs)] == theirs
    script = """python -c 'import addon, torch; print(torch.BUILD)'; echo $VENDOR; tree --version >/dev/null
        dpkg --audit; test ! -e /etc/motd; grep -c '"cell": "top:' /usr/share/envkiln/spec.json"""
    assert workspace.shell("top", script).split() == ["vendor", "acme", "1"]
    lock = next(workspace.path.glob("environments/locks/*/*")).read_text()
    assert [package["name"] for package in json.loads(lock)["pypi"]] == ["addon"]
    assert registry.address not in lock

    registry.crane("mutate", "--env", "VENDOR=moved", reference)
    assert workspace.json("build", env=registry.env)[0]["digest"] == built["digest"]
    assert workspace.json("lock", "--update", "base", env=registry.env)[0]["changes"][0]["name"] == "base"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("platform: linux/arm64", "has no image for linux/arm64\nhint: it is for linux/amd64"),
        ("pytorch: 2.5", "its base has 1.9.0"),
        ("pip: [torch>=2]", "which pip must not replace"),
        ("include: [{base_python: false}]", "base_python: true"),
    ],
)
def test_a_base_that_does_not_fit_is_named(vendor, workspace, keys, words):
    assert words in on(workspace, f"oci:{vendor.layout}", keys).envkiln("lock", status=2).stderr


def test_a_wheel_for_pypis_torch_never_lands_on_the_vendors(vendor, workspace, repository):
    linking(repository, "vision", "1.0", "libtorch.so", requires=["torch"])
    on(workspace, f"oci:{vendor.layout}", f"pytorch: 1.9\npip: [vision]\nindexes: [{repository.url}/simple]")
    assert "its base has a different build" in workspace.envkiln("lock", status=2).stderr
    sdist(repository, "vision", "1.0", {"setup.py": "import torch"}, requires=["torch"])
    assert "vision is built from its sdist" in workspace.envkiln("lock").stdout
    assert lock_of(workspace)["sources"][0]["against"] == ["torch"]


@pytest.mark.slow
def test_condas_python_goes_on_a_base_that_has_none(like_tiny, tmp_path):
    top = like_tiny.copy_to(tmp_path / "top")
    like_tiny.extend("run: [rm -r /opt/conda]")
    like_tiny.envkiln("build")
    top.extend(f"base: oci:{like_tiny.layout}:tiny:py3.12-cpu\nfeatures: [nss]")
    top.envkiln("build")
    assert {result["status"] for result in top.json("test")} == {"passed"}
