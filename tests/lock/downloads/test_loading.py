"""How huggingface_hub finds an image's models."""

import json
import os
import subprocess
import sys
import tarfile

import pytest

from envkiln.plan.downloads import models_module
from support.hub import hub_for

_CALLS = """
import json, pathlib, sys
import envkiln_models
import huggingface_hub as hub

def text(path):
    return pathlib.Path(path).read_text()

def is_missing(name):
    try:
        return not hub.hf_hub_download("acme/tiny", name)
    except hub.errors.EntryNotFoundError:
        return hub.try_to_load_from_cache("acme/tiny", name) is hub._CACHED_NO_EXIST

resolved = hub.HfApi().resolve_revision("Acme/Tiny")
print(json.dumps({
    "config": text(hub.hf_hub_download("acme/tiny", "config.json", revision=resolved, cache_dir="/proc/nowhere")),
    "weights": text(hub.snapshot_download("acme/tiny") + "/text/model.safetensors"),
    "copied": text(hub.snapshot_download("acme/tiny", local_dir="copy", allow_patterns="*.json") + "/config.json"),
    "commits": [resolved.resolved, hub.model_info("acme/tiny").sha],
    "listed": [hub.list_repo_files("acme/tiny"), hub.HfFileSystem().ls("acme/tiny/text", detail=False)],
    "missing": is_missing("adapter_config.json"),
    "other": text(hub.hf_hub_download("acme/other", "config.json")),
    "by path": text("hub-models/acme/tiny/config.json"),
    "older": text(hub.hf_hub_download("acme/tiny", "config.json", revision="v0")),
}))
"""


def test_a_name_gives_the_locked_commit_with_no_request_and_other_models_still_download(made_up, tmp_path):
    with hub_for(made_up) as hub:
        older = hub.publish("acme/tiny", {"config.json": "older"}, ref="v0")
        locked = hub.publish("acme/tiny", {"config.json": "locked", "text/model.safetensors": "weights"})
        hub.publish("acme/other", {"config.json": "other"})
        made_up.extend("models: acme/tiny")
        made_up.envkiln("build")
        (cell,) = (project := made_up.project).cells()
        for layer in project.images.last(cell).layers:
            with tarfile.open(layer.path) as archive:
                archive.extractall(
                    tmp_path, [one for one in archive if one.name.startswith("hub-models")], filter="tar"
                )
        (tmp_path / "envkiln_models.py").write_text(models_module(cell.rules, str(tmp_path / "hub-models")))
        hub.publish("acme/tiny", {"config.json": "newer", "adapter_config.json": "{}"})
        hub.requests.clear()
        answers = subprocess.check_output([sys.executable, "-c", _CALLS], cwd=tmp_path, env=os.environ | made_up.env)
    assert json.loads(answers) == {
        "config": "locked",
        "weights": "weights",
        "copied": "locked",
        "commits": [locked, locked],
        "listed": [["config.json", "text/model.safetensors"], ["acme/tiny/text/model.safetensors"]],
        "missing": True,
        "other": "other",
        "by path": "locked",
        "older": "older",
    }
    assert os.listdir(tmp_path / "copy") == ["config.json"]
    assert not [path for _, _, path, _ in hub.requests if "tiny" in path and "/v0/" not in path and older not in path]
    assert (tmp_path / "hf-home/hub/models--acme--other").is_dir()


_REAL = """\
environments:
  hub:
    python: 3.12
    conda_cli: false
    bytecode: false
    pip: [transformers]
    models: [Xenova/all-MiniLM-L6-v2]
"""
_LOADING = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
from huggingface_hub import snapshot_download
from transformers import AutoConfig, AutoTokenizer
name = "Xenova/all-MiniLM-L6-v2"
print(AutoTokenizer.from_pretrained(name)("hello world").input_ids, AutoConfig.from_pretrained(name).hidden_size)
print(os.path.getsize(snapshot_download(name) + "/onnx/model.onnx") > 80e6, os.access("/", os.W_OK))
"""


@pytest.mark.slow
@pytest.mark.needs("docker", "dockerd")
def test_transformers_loads_a_real_model_as_any_uid_on_a_read_only_root_with_no_network(workspace, docker):
    workspace.write("matrix.yaml", _REAL)
    workspace.envkiln("build")
    (archive,) = workspace.json("export", "--format=docker-archive")
    docker("load", "--input", archive["location"])
    flags = ["--read-only", "--user=12345", "--env=HF_HOME=/not/writable"]
    said = docker.run("hub:py3.12-cpu", "python", "-c", _LOADING, flags=flags)
    assert said.splitlines() == ["[101, 7592, 2088, 102] 384", "True False"]
