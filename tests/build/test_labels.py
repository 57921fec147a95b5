"""`build --label`: a label that is no part of the spec."""

import json
import shutil

import pytest

from envkiln.image.layout import Layout
from envkiln.spec.copying.folder import LAYOUT_MARK
from support.credentials import github_token
from support.made_up import CELL

ANYWAY = "--allow-audit-errors"


def image_of(workspace, cell=CELL):
    return workspace.project.images.current(workspace.project.cell(cell))


def digest_after(workspace, *flags, **options):
    return workspace.json("build", CELL, *flags, **options)[0]["digest"]


def test_a_label_changes_the_digest_and_no_layer_and_lasts_for_one_build(made_up):
    made_up.extend("labels: {team: ml, stage: dev}")
    plain, layers = digest_after(made_up), image_of(made_up).layers
    flags = ("--label=commit=old", "--label=commit=a=b $C é", "--label=stage=prod", "--label=empty=")
    first = digest_after(made_up, *flags)
    image = image_of(made_up)
    assert (image.digest, image.layers) == (first, layers)
    assert (
        image.settings["Labels"].items() >= {"commit": "a=b $C é", "stage": "prod", "team": "ml", "empty": ""}.items()
    )
    assert digest_after(made_up, *flags) == first
    assert len({plain, first, digest_after(made_up, "--label=commit=next")}) == 3
    assert digest_after(made_up, *flags) == image_of(made_up).digest == first
    assert digest_after(made_up) == image_of(made_up).digest == plain


def test_the_labelled_digest_is_shipped_and_verified_and_a_child_lacks_the_label(made_up, registry):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    made_up.extend("labels: {stage: dev}")
    flags = ("--label=commit=abc", "--label=stage=prod")
    digest = digest_after(made_up, *flags, "--push", f"{registry.address}/pushed")
    assert registry.digest("pushed/fake", "py3.12-cpu") == digest
    made_up.envkiln("build", "--verify", digest)
    made_up.envkiln("build", "--verify", digest, "--label=commit=other", status=1)

    # A layout that another program copied has none of our notes.
    shutil.rmtree(made_up.layout / LAYOUT_MARK)
    made_up.envkiln("publish", "--to", registry.address, ANYWAY)
    made_up.envkiln("export", "--format=oci-archive", ANYWAY)
    release = json.loads((made_up.path / "build/release.json").read_text())
    assert release["images"][0]["digest"] == release["exports"][0]["digest"] == digest
    Layout(made_up.layout).remove(CELL)
    made_up.envkiln("build", "--verify", "build/release.json")

    with made_up.matrix.open("a") as matrix:
        matrix.write(f"  near: {{extends: fake}}\n  far: {{extends: '{release['images'][0]['references'][0]}'}}\n")
    made_up.envkiln("build", "near", "far", "--label=child=yes")
    for name in ("near", "far"):
        labels = image_of(made_up, f"{name}:py3.12-cpu").settings["Labels"]
        assert (labels.get("commit"), labels["stage"], labels["child"]) == (None, "dev", "yes")


def test_a_new_label_does_not_wash_away_a_failed_test(with_shell):
    with_shell.extend("labels: {commit: unknown}\nchecks: {broken: exit 1}")
    digest_after(with_shell, "--label=commit=one")
    with_shell.envkiln("test", status=1)
    for flags in (["--label=commit=two", "--label=more=1"], []):
        digest_after(with_shell, *flags)
        assert "broken" in with_shell.envkiln("export", "--format=oci-archive", ANYWAY, status=1).stderr


def test_a_secret_in_a_label_stays_here_even_if_another_label_covers_it(made_up, registry):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    push = ("build", "--push", registry.address)
    refusal = made_up.envkiln(*push, f"--label=built-with={github_token()}", status=1).stderr
    assert "LABEL built-with" in refusal and github_token() not in refusal
    made_up.extend(f"labels: {{built-with: {github_token()}}}")
    assert "LABEL built-with" in made_up.envkiln(*push, "--label=built-with=ci", status=1).stderr


@pytest.mark.parametrize("label", ["commit", "=1", "a b=1", "envkiln.uses=", "org.opencontainers.image.title=a"])
def test_a_wrong_label_is_refused_before_any_work(made_up, label):
    assert "hint:" in made_up.envkiln("build", "--label", label, status=2).stderr
    assert not list(made_up.path.glob("environments/locks"))
