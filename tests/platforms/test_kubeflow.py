"""The image's own command, with the variable and the volume that Kubeflow gives it."""

import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("unshare", "nsenter", "ip")]

PREFIX = "/notebook/team/ada"
GET = """
import http.client, json, sys
connection = http.client.HTTPConnection("127.0.0.2", 8888, timeout=120)
connection.request("GET", sys.argv[1], headers={"Host": "kubeflow.example"})
answer = connection.getresponse()
print(json.dumps([answer.status, answer.headers["Access-Control-Allow-Origin"]]))
"""


@pytest.fixture(scope="module")
def image(image_with):
    return image_with("kubeflow")


def test_the_prefix_is_served_and_a_cell_writes_to_the_volume(image, network, run_a_cell, tmp_path):
    (home := tmp_path / "home").mkdir()
    # As in an image that has the determined feature too.
    env = {"NB_PREFIX": PREFIX, "JUPYTER_RUNTIME_DIR": "/run/determined/jupyter/runtime"}
    network.start(image, env=env, mounts={"/home/jovyan": home}).wait_for("is running at")
    assert json.loads(network.python(GET, f"{PREFIX}/api/status")) == [200, "*"]
    assert json.loads(network.python(GET, "/api/status"))[0] == 404
    code = "import getpass, os; open('result', 'w').close(); print(getpass.getuser(), os.getuid())"
    assert run_a_cell(image, f"http://127.0.0.2:8888{PREFIX}", code) == "jovyan 1000"
    assert (home / "result").exists()


def test_outside_kubeflow_the_server_keeps_its_token(image, network):
    network.start(image, user="12345").wait_for("is running at")
    assert json.loads(network.python(GET, "/api/status")) == [403, None]


def test_the_entrypoint_runs_a_command_in_the_servers_place(image, network):
    assert network.start(image, *image.entrypoint, "id", "-un").output().splitlines()[-1] == "jovyan"


def test_the_profile_passes_with_or_without_envkilns_record(image, tmp_path):
    assert image.failures("kubeflow", status=0) == ""
    copy = image.changed(tmp_path, "")
    copy.write("profiles/no-record.yaml", "{description: x, features: [kubeflow], files: {/usr/share/envkiln: {}}}")
    assert copy.failures("no-record", status=0) == ""


@pytest.mark.parametrize(
    ("keys", "causes"),
    [
        (
            "entrypoint: [jupyter, lab, --ip=0.0.0.0]\nenv: {HOME: /tmp}\nfiles: {/home/jovyan/a.ipynb: {text: x}}",
            ["it answers 404 under $NB_PREFIX", "HOME is /tmp", "volume hides: /home/jovyan/a.ipynb"],
        ),
        (
            "user: root\nentrypoint: [sh, -c, 'jupyter lab --ip=0.0.0.0 --ServerApp.base_url=$NB_PREFIX']",
            ["it asks for a token", "the image runs as uid 0"],
        ),
    ],
    ids=["no-prefix", "a-token"],
)
def test_the_profile_names_what_is_broken(image, tmp_path, keys, causes):
    messages = image.changed(tmp_path, keys).failures("kubeflow", status=1)
    assert [cause for cause in causes if cause not in messages] == [], messages


@pytest.mark.parametrize("other", ["jupyterhub", "sagemaker"])
def test_another_feature_with_an_entrypoint_is_refused(workspace, other):
    workspace.write("matrix.yaml", f"environments: {{both: {{python: 3.12, features: [kubeflow, {other}]}}}}")
    assert f"'kubeflow' and '{other}' both set the entrypoint" in workspace.envkiln("lock", status=2).stderr


def test_with_its_entrypoint_chosen_one_image_serves_jupyterhub_too(image_with):
    both = image_with("jupyterhub, kubeflow", "entrypoint: [envkiln-kubeflow]\ncommand: []")
    assert both.failures("kubeflow", status=0) == both.failures("jupyterhub", status=0) == ""
