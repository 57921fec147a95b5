"""What holds for every kind: which image is named, and what is refused."""

import shlex
import subprocess
import sys

import pytest

from envkiln.ship.snippets.kinds import kind_named, kind_names
from support.made_up import CELL
from support.workspace import CHECKOUT

EXAMPLES = {
    "command": ["--", "true"],
    "name": ["--name=mine"],
    "nodes": ["--nodes=3"],
    "gpus": ["--gpus=4"],
    "cpus": ["--cpus=5"],
    "memory": ["--memory=6G"],
    "env": ["-e", "A=b"],
    "mount": ["--mount=/a:/b"],
    "pull_secret": ["--pull-secret=login"],
}


@pytest.mark.parametrize("kind", kind_names())
def test_the_image_is_named_by_its_published_digest_in_the_chosen_registry(site, kind):
    printed = site.workspace.json("use", "*-cpu", "--on", kind, "--registry=two.example:5000", "--release=1.0")
    image = f"two.example:5000/train@sha256:{'0' * 64}"
    assert printed["cells"] == [
        {"cell": site.cpu, "image": image, "platforms": ["linux/amd64", "linux/arm64"], "gpus": 0}
    ]
    assert (image.replace("/", "#").replace("@", ":") if kind == "pyxis" else image) in printed["text"]
    assert not [word for word in ("nvidia", "--nv", "gpus") if word in printed["text"].lower()]


@pytest.mark.parametrize("kind", kind_names())
def test_an_option_changes_the_text_or_is_refused(site, kind):
    plain = site.use(site.cuda, "--on", kind).stdout
    for option, words in EXAMPLES.items():
        if option in kind_named(kind).TAKES:
            assert site.use(site.cuda, "--on", kind, *words).stdout != plain, option
        else:
            assert f"leave out {'the command' if option == 'command' else words[0].partition('=')[0]}" in (
                site.use(site.cuda, "--on", kind, *words, status=2).stderr
            )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["trian"], "did you mean 'train'?"),
        (["train"], "name one of train:py3.12-cpu, train:py3.12-cuda12.4"),
        ([], "runs one cell, and 2 are selected"),
        (["*-cpu", "--gpus=1"], "has no CUDA"),
        (["*-cpu", "--registry=no.example"], "one.example/ml, two.example:5000"),
        (["*-cpu", "--registry="], "does not start with a registry's host"),
        (["*12.4", "--platform=linux/arm64"], "give --platform linux/amd64"),
        (["*-cpu", "--release=none.json"], "no release manifest at none.json"),
        (["*-cpu", "--name=My Job"], "lower-case letters"),
        (["*-cpu", "--name=job-"], "inner dashes"),
        (["*-cpu", f"--name={'a' * 54}"], "up to 53"),
        (["*-cpu", "--nodes=0"], "--nodes"),
        (["*-cpu", "--memory=64"], "like 64G"),
        (["*-cpu", "-e", "HOME"], "NAME=VALUE"),
        (["*-cpu", "-e", "A B=c"], "NAME=VALUE"),
        (["*-cpu", "--mount=data:/data"], "absolute paths"),
        (["*-cpu", "--mount=/a,b:/data"], "no comma"),
        (["*-cpu", "--pull-secret=A:B"], "kubectl get secrets"),
        (["*-cpu", "--", "--gpus=2"], "options before --"),
        (["*-cpu", "--", "echo", "\udcff"], "UTF-8"),
    ],
)
def test_bad_input_is_named(site, words, expected):
    done = site.use("--on=pyxis", *words, status=2)
    assert expected in done.stderr and not done.stdout


def test_platforms_under_two_digests_need_a_choice(site):
    site.publish(site.released(site.cpu, "0"), site.released(site.cpu, "2", platform="linux/arm64"))
    assert "--platform linux/arm64" in site.use("--on=kubernetes", status=2).stderr
    pod = site.documents("--on=kubernetes", "--platform=linux/arm64")[0]["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {"kubernetes.io/arch": "arm64"}
    assert pod["containers"][0]["image"].endswith("2" * 64)


def test_an_empty_or_damaged_manifest(site):
    site.publish(site.released(site.cpu, "0", registries=()))
    assert "manifest has no images" in site.use("--on=pyxis", status=2).stderr
    site.publish(site.released("train:a\nb", "0"))
    assert "damaged" in site.use("--on=pyxis", status=2).stderr


def test_the_matrix_only_explains(site):
    site.workspace.write("matrix.yaml", "environments: {train: {python: 3.11}}")
    assert f"{site.cpu} is no longer in the matrix" in site.use(site.cpu, "--on=pyxis").stderr
    site.workspace.write("matrix.yaml", "environments: [")
    assert not site.use(site.cpu, "--on=pyxis").stderr


@pytest.mark.parametrize("kind", ["ray", "jupyterhub"])
def test_a_cell_without_the_platforms_package_is_sent_to_the_feature(site, kind):
    site.publish(site.released(site.cpu, "0", packages={}))
    assert f"add {kind} to the `features` of train" in site.use("--on", kind, status=2).stderr
    assert (CHECKOUT / f"files/editions/1/features/{kind}.yaml").exists()
    site.publish(site.released(site.cpu, "0", packages=None))
    assert "has no lock" in site.workspace.json("use", "--on", kind)["warnings"][0]


def test_the_hint_for_an_unpublished_cell_publishes_it(made_up, repository, registry, crane):
    made_up.env |= registry.env | {"ENVKILN_CRANE": str(crane)}
    made_up.envkiln("build")
    made_up.envkiln("publish", "--to", f"{registry.address}/ml", "--release=other.json")
    for name in ("ray", "aiohttp_cors"):
        repository.wheel(name, "2.7")
    made_up.edit(
        "environments:\n",
        "environments:\n  new: {base: 'oci:../base', python: 3.12, conda_cli: false,\n"
        "    bytecode: false, pip: [ray, aiohttp_cors]}\n",
    )
    assert "without Ray" in made_up.envkiln("use", CELL, "--on=ray", "--release=other.json", status=2).stderr

    words = ("use", "new", "--on=ray", "--release=other.json")
    refusal = made_up.envkiln(*words, status=2).stderr
    assert "new:py3.12-cpu is not published" in refusal
    for command in refusal.split("`")[1::2]:
        made_up.envkiln(*shlex.split(command)[1:])
    text = made_up.envkiln(*words).stdout
    assert f"{registry.address}/ml/new@{registry.digest('ml/new', 'py3.12-cpu')}" in text
    assert 'rayVersion: "2.7"' in text


def test_help_loads_no_kind_and_no_model():
    script = "import sys, envkiln.cli.commands.use; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if name.startswith(("yaml", "pydantic", "envkiln.ship.snippets.kinds."))]
