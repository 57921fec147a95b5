"""A private channel's address is found wherever conda would find it, so that no public namesake is used."""

import json

import pytest


@pytest.fixture
def private(made_up, repository):
    repository.part("site/own").conda("tool")
    repository.part("own").conda("tool", "6.6")
    (repository.folder / "own/noarch").symlink_to("channel/noarch")
    (repository.folder / "site/own/noarch").symlink_to("channel/noarch")
    made_up.extend("channels: [own]\nconda: [tool]")
    made_up.env |= {"CONDA_EXE": f"{made_up.path}/forge/bin/conda", "XDG_CONFIG_HOME": f"{made_up.path}/xdg"}
    made_up.env |= {"CONDARC": f"{made_up.path}/last"}
    (made_up.path / "last").write_text(json.dumps({"custom_channels": {"other": repository.url}}))
    return f"{repository.url}/site"


@pytest.mark.parametrize("place", ["forge/.condarc", "xdg/conda/condarc.d/site.yaml"])
def test_each_of_condas_files_counts(made_up, private, place):
    (path := made_up.path / place).parent.mkdir(parents=True)
    path.write_text(json.dumps({"custom_channels": {"own": private}}))
    made_up.envkiln("lock")
    assert made_up.locked("conda")["tool"] == "1.0"


def test_a_name_for_several_channels_is_refused(made_up, private):
    (made_up.path / "last").write_text(json.dumps({"custom_multichannels": {"own": [f"{private}/own", "more"]}}))
    assert "a list of other channels" in made_up.envkiln("lock", status=2).stderr
