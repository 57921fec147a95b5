"""Two containers form a real Ray cluster."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.mirrors, pytest.mark.needs("unshare", "nsenter", "ip")]

SMALL = "--num-cpus=1 --object-store-memory=100000000"
DRIVER = """
import os, ray

@ray.remote
def where(*before):
    return [*(name for names in before for name in names), os.environ["CONTAINER"]]

ray.init("127.0.0.2:6379", _node_ip_address="127.0.0.2")
first = where.options(resources={"node:127.0.0.3": 0.1}).remote()
second = where.options(resources={"node:127.0.0.2": 0.1}).remote(first)
print("ran on", *ray.get(second, timeout=200))
"""
# Ray learns its address from the route to a public name server, unless this keeps it on loopback.
LOCAL = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# With that set, `ray start` joins no cluster. So only its children get it, and it is told its own address.
JOIN = f"""
import os, ray._private.services, ray.scripts.scripts

os.environ["{LOCAL}"] = "0"
ray._private.services.node_ip_address_from_perspective = lambda address=None: "127.0.0.3"
ray.scripts.scripts.main()
"""


@pytest.fixture(scope="module")
def image(image_with):
    return image_with("ray")


def test_a_task_runs_on_a_worker_and_hands_its_result_to_the_head(image, network, tmp_path):
    (home := tmp_path / "home").mkdir()
    # Without this file, a head asks the clouds' metadata services where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / "driver.py").write_text(DRIVER)
    (home / "join.py").write_text(JOIN)

    def node(name, script):
        env = {"CONTAINER": name, "HOME": "/mnt", "RAY_AUTH_TOKEN": "a-token-for-this-test"}
        return network.start(image, "bash", "-lec", script, user="12345", env=env, mounts={"/mnt": home})

    # A driver reaches its node through sockets in /tmp, so it runs in the head's container.
    drive = "until [ -e ~/joined ]; do sleep 0.2; done; python ~/driver.py"
    head = node("head", f"export {LOCAL}=0; ray start --head --node-ip-address=127.0.0.2 {SMALL}; {drive}")
    head.wait_for("Ray runtime started")
    ports = "--min-worker-port=20000 --max-worker-port=20100 --dashboard-agent-listen-port=52366"
    addresses = "--address=127.0.0.2:6379 --node-ip-address=127.0.0.3"
    worker = node("worker", f"python ~/join.py start {addresses} {SMALL} {ports} --block")
    worker.wait_for("Ray runtime started")
    (home / "joined").touch()
    output = head.output()
    assert "ran on worker head" in output
    assert "Usage stats collection is disabled" in output
    assert "external connectivity" not in output + worker.log.read_text()


def test_the_version_is_an_option(workspace):
    workspace.write("matrix.yaml", "environments: {ray: {python: 3.12, features: [ray: {version: 2.46.0}]}}")
    workspace.envkiln("lock")
    assert workspace.locked("pypi")["ray"] == "2.46.0"


def test_the_profile_passes(image):
    assert image.failures("ray", status=0) == ""


def test_the_profile_names_what_is_broken(image, tmp_path):
    keys = "pip_exclude: [aiohttp-cors]\nfiles: {/etc/profile.d/site.sh: {text: 'PATH=/usr/bin'}}"
    messages = image.changed(tmp_path, keys).failures("ray", status=1)
    causes = ["No module named 'aiohttp_cors'", "needs ray[default]", "loses ray from PATH"]
    assert [cause for cause in causes if cause not in messages] == [], messages
