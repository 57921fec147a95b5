"""`use --on docker` and `--on devcontainer`."""

import csv
import json
import os
import subprocess
import time

import pytest

from support.made_up import CELL

# It answers as if it had every image, and prints the words of a `docker run`.
_DOCKER = '#!/bin/bash\n[ "$1" != run ] || printf "%s\\0" "$@"\n'


@pytest.fixture
def started(tmp_path):
    """Runs a script with a stand-in for Docker, and returns what that was asked to run."""
    (programs := tmp_path / "programs").mkdir()

    def start(script, *words, folder=tmp_path, has_a_gpu=False):
        for name, text in (("docker", _DOCKER), ("nvidia-smi", f"#!/bin/sh\nexit {int(not has_a_gpu)}\n")):
            (programs / name).write_text(text)
            (programs / name).chmod(0o755)
        env = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}"}
        said = subprocess.check_output(["bash", "-c", script, "script", *words], cwd=folder, env=env)
        return said.decode().split("\0")[:-1]

    return start


def mounts_in(values):
    fields = (dict(field.partition("=")[::2] for field in next(csv.reader([value]))) for value in values)
    return {mount["target"]: mount["source"] for mount in fields}


def test_words_arrive_as_typed_and_the_scripts_own_replace_them(site, started, odd_words):
    script = site.use(
        site.cpu, "--on=docker", *(f"-eV={word}" for word in odd_words[-1:]), "--", "p", *odd_words
    ).stdout
    words = started(script)
    assert words[words.index(site.cpu_image) + 1 :] == odd_words
    assert {"--entrypoint=p", f"--env=V={odd_words[-1]}", f"--user={os.getuid()}:{os.getgid()}"} <= set(words)
    assert started(script, "other", "a b")[-3:] == ["--entrypoint=other", site.cpu_image, "a b"]


def test_a_cuda_cell_takes_the_gpus_that_there_are_unless_a_number_is_given(site, started):
    def asked(*flags, **machine):
        words = started(site.use(site.cuda, "--on=docker", *flags).stdout, **machine)
        return [word for word in words if word.startswith(("--gpus", "--env=NVIDIA"))]

    assert (asked(), asked(has_a_gpu=True), asked("--gpus=2")) == ([], ["--gpus=all"], ["--gpus=2"])
    assert asked("--gpus=0", has_a_gpu=True) == ["--env=NVIDIA_VISIBLE_DEVICES=void"]
    assert json.loads(site.use(site.cuda, "--on=devcontainer").stdout)["hostRequirements"] == {"gpu": "optional"}


def test_a_dev_container_refuses_text_that_it_would_change(site):
    assert "would expand" in site.use(site.cpu, "--on=devcontainer", "-eA=${localEnv:HOME}", status=2).stderr


def test_a_laptop_gets_the_built_image_until_one_is_published(made_up, registry, started, tmp_path):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(registry.crane_path)}
    code = made_up.write('my "app", $x/main.py', "").parent
    made_up.extend(f"files: {{/app: '{code.name}'}}\nports: [80, 8080, 53/udp]")

    def use(*flags):
        return made_up.json("use", "--on=docker", *flags)

    refusal = made_up.envkiln("use", "--on=docker", status=2).stderr
    assert f"`envkiln build {CELL}`, then `envkiln export {CELL} --load docker`" in refusal
    made_up.envkiln("build")
    words = started(use()["text"], folder=made_up.path)
    assert words[-1] == CELL
    assert mounts_in(word.removeprefix("--mount=") for word in words if "--mount" in word) == {"/app": str(code)}
    published = {word.removeprefix("--publish=127.0.0.1:") for word in words if "--publish" in word}
    assert published == {"16080:80/tcp", "8080:8080/tcp", "8053:53/udp"}
    with pytest.raises(subprocess.CalledProcessError):
        started(use()["text"], folder=tmp_path)

    made_up.envkiln("publish", "--to", registry.address, "--allow-audit-errors")
    assert (use()["cells"][0]["image"].startswith(registry.address), use()["warnings"]) == (True, [])
    container = json.loads(made_up.envkiln("use", "--on=devcontainer").stdout)
    assert mounts_in(container["mounts"]) == {"/app": f"${{localWorkspaceFolder}}/environments/{code.name}"}
    assert sorted(container["forwardPorts"]) == [80, 8080]

    made_up.extend("env: {NEWER: 1}")
    assert "has changed since it was built" in use("--local")["warnings"][0]
    made_up.envkiln("build")
    assert "--local" in use()["warnings"][0]
    assert (use("--local")["cells"][0]["image"], use("--local")["warnings"]) == (CELL, [])


def test_what_the_build_adds_to_a_folder_is_not_hidden(with_shell):
    for name in ("app/main.py", "app/web/page.html", "app/lib/util.py"):
        with_shell.write(name, "")
    with_shell.extend("""
        files: {/app: app, /app/VERSION: {text: one}}
        run: ["cat /app/VERSION >/app/web/bundle.js; cat /app/VERSION >/app/lib/util.py"]
    """)
    with_shell.envkiln("build")
    done = with_shell.envkiln("use", "--on=devcontainer")
    assert mounts_in(json.loads(done.stdout)["mounts"]).keys() == {"/app/main.py", "/app/web/page.html", "/app/lib"}
    assert "VERSION, web/bundle.js" in done.stderr


_REPORT = """\
import os, pathlib, shutil
pathlib.Path("/app/written").write_text("")
pathlib.Path("~/.note").expanduser().write_text("")
print("{word}", os.getuid(), shutil.disk_usage("/dev/shm").total >> 30, os.environ["TYPED"])
"""


@pytest.fixture
def laptop(like_tiny, docker):
    """A project whose code has changed since its image was built, and whose folders any uid may write to."""
    code = like_tiny.write("app/report.py", _REPORT.format(word="built"))
    like_tiny.extend("files: {/app: app}\nports: [8765]\ncommand: [python, /app/report.py]")
    like_tiny.envkiln("build")
    like_tiny.env |= docker.env
    like_tiny.envkiln("export", "--load=docker")
    code.parent.chmod(0o777)
    return like_tiny


@pytest.mark.slow
@pytest.mark.needs("docker", "dockerd", "docker-registry", "shellcheck")
def test_docker_runs_the_working_tree_as_the_user(laptop, docker, real_registry, tmp_path):
    laptop.envkiln("publish", "--to", real_registry.address)
    laptop.write("app/report.py", _REPORT.format(word="edited"))
    # Only root may use the tests' daemon, so `id` stands in for another user.
    (programs := tmp_path / "programs").mkdir()
    (programs / "id").write_text("#!/bin/sh\necho 4321\n")
    (programs / "id").chmod(0o755)
    options = {"cwd": laptop.path, "env": laptop.variables({"PATH": f"{programs}:{os.environ['PATH']}"}), "text": True}
    for flags in ([], ["--local"]):
        script = tmp_path / "run.sh"
        script.write_text(laptop.envkiln("use", "--on=docker", "--name=mine", "-eTYPED=a $b", *flags).stdout)
        subprocess.run(["shellcheck", "--severity=warning", script], check=True)
        assert subprocess.check_output(["bash", script], stdin=subprocess.DEVNULL, **options) == "edited 4321 8 a $b\n"
    assert (laptop.path / "environments/app/written").stat().st_uid == 4321

    waiting = ["bash", script, "python", "-uc", "import signal; print(); signal.pause()"]
    with subprocess.Popen(waiting, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, **options) as running:
        running.stdout.readline()
        bindings = json.loads(docker("inspect", "mine"))[0]["HostConfig"]["PortBindings"]
        start = time.monotonic()
        docker("stop", "--time=60", "mine")
    assert bindings == {"8765/tcp": [{"HostIp": "127.0.0.1", "HostPort": "8765"}]}
    assert running.returncode == 143 and time.monotonic() - start < 60


@pytest.mark.slow
@pytest.mark.needs("docker", "dockerd", "npm")
def test_the_dev_container_command_starts_it_as_the_user(laptop, docker, tmp_path):
    subprocess.run(["npm", "install", "--silent", "--prefix", tmp_path, "@devcontainers/cli@0.91.0"], check=True)
    laptop.write("app/report.py", _REPORT.format(word="edited"))
    (laptop.path / ".devcontainer.json").write_text(laptop.envkiln("use", "--on=devcontainer", "-eTYPED=a $b").stdout)

    def devcontainer(verb, *words):
        command = [tmp_path / "node_modules/.bin/devcontainer", verb, "--workspace-folder", laptop.path, *words]
        return subprocess.check_output(command, env=laptop.variables({"UID": "4321", "GID": "4321"}), text=True)

    container = json.loads(devcontainer("up"))["containerId"]
    try:
        assert devcontainer("exec", "python", "/app/report.py") == "edited 4321 8 a $b\n"
        assert devcontainer("exec", "sh", "-c", 'test -w "$HOME" && ls environments/matrix.yaml')
    finally:
        docker("rm", "--force", container)
