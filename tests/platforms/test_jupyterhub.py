"""A real hub and its proxy, in a container of their own, spawn the image's server."""

import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("unshare", "nsenter", "ip")]

TOKEN = "a-token-for-this-test"
# Like KubeSpawner, the spawner asks someone else for the container: here the test.
HUB_CONFIG = f"""
import json, os
from jupyterhub.spawner import Spawner

class Requesting(Spawner):
    async def start(self):
        with open("request.part", "w") as file:
            json.dump(dict(command=[*self.cmd, *self.get_args()], env=self.get_env()), file)
        os.rename("request.part", "request.json")
        return self.ip, self.port

    async def poll(self):
        return None if os.path.exists("request.json") else 0

    async def stop(self, now=False):
        os.remove("request.json")

c.JupyterHub.update(dict(
    bind_url="http://127.0.0.1:8000",
    authenticator_class="null",
    spawner_class=Requesting,
    tornado_settings=dict(slow_spawn_timeout=0),
    services=[dict(name="test", api_token="{TOKEN}")],
    load_roles=[dict(name="test", services=["test"], scopes=["admin:users", "admin:servers", "access:servers"])],
))
c.Spawner.update(dict(ip="127.0.0.2", port=8888, env_keep=[], http_timeout=240))
"""
ASK = f"""
import sys, urllib.request
request = urllib.request.Request("http://127.0.0.1:8000" + sys.argv[2], method=sys.argv[1])
request.add_header("Authorization", "token {TOKEN}")
print(urllib.request.urlopen(request, timeout=120).read().decode())
"""


@pytest.fixture(scope="module")
def image(image_with):
    return image_with("jupyterhub")


def test_a_hub_spawns_the_server_for_any_uid_and_it_runs_a_cell(image, image_with, network, run_a_cell, tmp_path):
    (state := tmp_path / "hub").mkdir()
    (home := tmp_path / "home").mkdir()
    (state / "jupyterhub_config.py").write_text(HUB_CONFIG)
    series = image.locked("conda")["jupyterhub-singleuser"].rpartition(".")[0]
    hub_image = image_with("", f"conda: [jupyterhub={series}]\nworkdir: /srv")
    hub = network.start(hub_image, "jupyterhub", mounts={"/srv": state})
    hub.wait_for("JupyterHub is now running")
    network.python(ASK, "POST", "/hub/api/users/ada")
    network.python(ASK, "POST", "/hub/api/users/ada/server")
    hub.wait_until((state / "request.json").exists)

    request = json.loads((state / "request.json").read_text())
    command = [*image.entrypoint, *request["command"]]
    server = network.start(image, *command, user="12345:100", env=request["env"], mounts={"/home/jovyan": home})
    server.wait_until(lambda: json.loads(network.python(ASK, "GET", "/hub/api/users/ada"))["servers"][""]["ready"])
    code = "import os; open('result', 'w').close(); print(os.getuid(), os.environ['JUPYTERHUB_USER'], 6 * 7)"
    headers = json.dumps({"Authorization": f"token {TOKEN}"})
    assert run_a_cell(image, "http://127.0.0.1:8000/user/ada", code, headers) == "12345 ada 42"
    assert (home / "result").exists()


def test_the_version_is_an_option(workspace):
    workspace.write("matrix.yaml", "environments: {hub: {python: 3.12, features: [jupyterhub: {version: 4.1}]}}")
    workspace.envkiln("lock")
    assert workspace.locked("conda")["jupyterhub-singleuser"].startswith("4.1.")


def test_the_profile_passes(image):
    assert image.failures("jupyterhub", status=0) == ""


def test_the_profile_names_what_is_broken(image, tmp_path):
    keys = "env: {HOME: /root, JUPYTER_RUNTIME_DIR: /opt/runtime}\nfiles: {/home/jovyan/a.ipynb: {text: x}}"
    messages = image.changed(tmp_path, keys).failures("jupyterhub", status=1)
    causes = ["would miss the volume", "volume hides: /home/jovyan/a.ipynb", "Permission denied: '/opt/runtime'"]
    assert [cause for cause in causes if cause not in messages] == [], messages


def test_the_profile_names_the_feature_to_an_image_without_it(tiny):
    assert "the jupyterhub feature brings it" in tiny.envkiln("test", "--profile=jupyterhub", status=1).stdout
