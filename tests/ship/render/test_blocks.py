"""hpccm's building blocks as `run` steps."""

import gzip
import json

import hpccm
import pytest

from envkiln.base.errors import InputError
from support.packages import repository_in, tar_bytes

CONFIGURE = """\
#!/bin/sh
printf '%s\\n' "$@" >options
prefix=${1#--prefix=}
printf '#!/bin/sh\\ncat %s/options\\n' "$prefix" >pmix_info
printf 'all:\\ninstall:\\n\\tinstall -D pmix_info %s/bin/pmix_info\\n\\tcp options %s\\n' "$prefix" "$prefix" >Makefile
"""


def spec_with(workspace, *steps, **more):
    environment = {"python": "3.12", "run": steps, **more}
    workspace.write("matrix.yaml", json.dumps({"environments": {"hpc": environment}}))
    return workspace.project.cell("hpc").spec


def test_a_block_gives_the_image_its_variables_and_makes_it_not_reproducible(workspace):
    settings = {name: value for name, value in vars(hpccm.config).items() if name.startswith("g_")}
    steps = {"block": "pmix", "options": {"prefix": "/opt/pmix"}}, "true", {"block": "gdrcopy"}
    spec = spec_with(workspace, *steps, prepend={"CPATH": "/own"})
    assert spec.prepend["CPATH"] == ("/own", "/usr/local/gdrcopy/include", "/opt/pmix/include")
    assert spec.prepend["PATH"] == ("/opt/pmix/bin",)
    assert [step.network for step in spec.run] == [True, False, True]
    assert not workspace.project.cell("hpc").is_reproducible
    assert settings.items() <= vars(hpccm.config).items()


@pytest.mark.parametrize(("platform", "machine"), [("linux/amd64", "x86_64"), ("linux/arm64", "aarch64")])
def test_a_block_downloads_for_the_target(workspace, platform, machine):
    [step] = spec_with(workspace, {"block": "cmake", "options": {"eula": True}}, platform=platform).run
    assert f"-linux-{machine}.sh" in step.script


@pytest.mark.parametrize(
    ("step", "cause", "hint"),
    [
        ({"block": "pmx"}, "hpccm has no block 'pmx'", "did you mean 'pmix'"),
        ({"block": "pmix", "options": {"verison": "5"}}, "has no option 'verison'", "did you mean 'version'"),
        ({"block": "pmix", "options": {"version": "5; id"}}, "to a shell unquoted", "a step of their own"),
        ({"block": "pmix", "options": {"toolchain": "gcc"}}, "can't write the block", "pydoc"),
        ({"block": "mkl"}, "EULA was not accepted", "pydoc"),
        ({"block": "pmix", "script": "true"}, "either a `script`, or a `block`", "one of them"),
        ({"network": True}, "either a `script`, or a `block`", "one of them"),
    ],
)
def test_a_wrong_block_is_refused(workspace, step, cause, hint):
    with pytest.raises(InputError) as raised:
        spec_with(workspace, step)
    assert cause in raised.value.cause
    assert hint in raised.value.hint
    assert raised.value.origin.file == workspace.matrix


@pytest.mark.slow
def test_blocks_of_a_feature_run_in_a_build(like_tiny, tmp_path):
    """PMIx's own tarball can't be reached, so the block builds a small one of that name."""
    with repository_in(tmp_path / "served") as served:
        (served.folder / "v9.9").mkdir()
        (served.folder / "v9.9/pmix-9.9.tar.gz").write_bytes(
            gzip.compress(tar_bytes({"pmix-9.9/configure": CONFIGURE.encode()}))
        )
        options = {"version": "9.9", "baseurl": served.url, "ospackages": ["make", "wget"], "with_munge": True}
        pmix = {"block": "pmix", "options": options | {"configure_opts": ["CFLAGS=-O2 $(id)"]}}
        like_tiny.write("features/fabric.yaml", json.dumps({"run": [{"block": "ofed"}, pmix]}))
        like_tiny.write("matrix.yaml", like_tiny.matrix.read_text() + "    features: [fabric]\n")
        like_tiny.envkiln("build", "--frozen")
    given = like_tiny.shell("tiny", "pmix_info").splitlines()
    assert sorted(given) == ["--prefix=/usr/local/pmix", "--with-munge", "CFLAGS=-O2 $(id)"]
    assert "device" in like_tiny.shell("tiny", "ibv_devinfo --help || true")
