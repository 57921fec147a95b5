import json

import jsonschema
import pytest
import yaml

from envkiln import InputError, Project, Selection
from envkiln.lock.staleness.request import request_hash
from envkiln.spec.schema import schema_text
from support.workspace import CHECKOUT

FULL = """\
defaults:
  apt: [htop]
environments:
  train:  # a comment
    python: 3.10
    cuda: [none, 11.8, 12.6]
    pytorch: [2.3, 2.10]
    exclude: [{cuda: 12.6, pytorch: 2.3}]
    include: [{cuda: 11.3, pytorch: 1.11, python: 3.9, conda: [scipy]}]
    pip: [-r requirements.txt]
"""
REQUIREMENTS = "six==1.16.0  # why\n\n-c limits.txt\ntqdm\\\n>=4\n"


def cells_of(workspace, matrix, **selection):
    workspace.write("matrix.yaml", matrix)
    return workspace.project.cells(Selection(**selection))


@pytest.fixture
def full(workspace):
    workspace.write("requirements.txt", REQUIREMENTS)
    workspace.write("limits.txt", "numpy<2\n")
    workspace.write("matrix.yaml", FULL)
    return workspace


def test_cells_are_the_product_of_the_axes_less_excludes_plus_includes(full):
    cells = full.project.cells()
    assert [cell.name for cell in cells] == [
        "train:pytorch2.3-py3.10-cpu",
        "train:pytorch2.10-py3.10-cpu",
        "train:pytorch2.3-py3.10-cuda11.8",
        "train:pytorch2.10-py3.10-cuda11.8",
        "train:pytorch2.10-py3.10-cuda12.6",
        "train:pytorch1.11-py3.9-cuda11.3",
    ]
    assert [cell.spec.conda for cell in cells[-2:]] == [(), ("scipy",)]
    spec = cells[0].spec
    assert (spec.apt, spec.pip.wanted, spec.pip.constraints) == (("htop",), ["six==1.16.0", "tqdm>=4"], ["numpy<2"])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip("\n"),
        lambda text: "# on top\n" + text.replace("3.10", '"3.10"').replace("2.10", "'2.10'"),
    ],
    ids=["CRLF", "BOM", "no last newline", "quotes"],
)
def test_files_read_the_same_however_they_were_saved(full, saved):
    clean = [(cell.name, request_hash(cell)) for cell in full.project.cells()]
    full.write("matrix.yaml", saved(FULL).encode())
    full.write("requirements.txt", saved(REQUIREMENTS).encode())
    assert [(cell.name, request_hash(cell)) for cell in full.project.cells()] == clean


@pytest.mark.parametrize(
    ("lines", "line", "words"),
    [
        ("    conad: [numpy]", 4, "did you mean 'conda'?"),
        ("    python: 3.11", 4, "duplicate key 'python'"),
        ("    features: [horovd]", 4, "did you mean 'horovod'?"),
        ("    features: [{horovod: {verison: 1}}]", 4, "did you mean 'version'?"),
        ("    cuda: eleven", 4, "not a CUDA version"),
        ("    pytorch:", 4, "has no value"),
        ("    apt: ['htop; reboot']", 4, "not a Debian package"),
        ("    pip: [-r absent.txt]", 4, "can't read"),
        ("    pip_overrides: ['six @ https://me:secret@example.invalid/six.whl']", 4, "given as a URL"),
        ("    files:\n      /a/../b: {text: x}", 5, "absolute path"),
        ("    files:\n      /a: absent", 5, "does not exist"),
        ("    sources:\n      x: {git: somewhere}", 5, "`git` and `ref`"),
        ("    bytecode: maybe", 4, "true or false"),
        ("    base_python: true", 3, "needs a `base`"),
        ("\tconda: [numpy]", 4, "indent with spaces"),
    ],
)
def test_a_mistake_is_shown_where_it_was_typed(workspace, lines, line, words):
    with pytest.raises(InputError) as raised:
        cells_of(workspace, f"environments:\n  a:\n    python: 3.12\n{lines}\n")
    assert (raised.value.origin.file, raised.value.origin.line) == (workspace.matrix, line)
    assert words in str(raised.value)
    assert "secret" not in str(raised.value)


def test_choosing_a_cuda_that_the_matrix_lacks_lists_those_that_it_has(full):
    before = full.files()
    error = full.envkiln("build", "--cuda", "12.1", status=2).stderr
    assert "environments/matrix.yaml:" in error
    assert "11.3, 11.8, 12.6" in error
    assert full.files() == before


def test_cells_are_chosen_by_glob_and_axis(full):
    assert len(full.json("list", "train:pytorch2.10*")) == 3
    assert [(cell["cell"], cell["platform"]) for cell in full.json("list", "--cpu", "*2.3*")] == [
        ("train:pytorch2.3-py3.10-cpu", "linux/amd64")
    ]


def _aliases():
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["x:", "  l0: &l0 [a, a]", *levels])


def _many_cells():
    versions = "[" + ", ".join(f"3.{n}" for n in range(100)) + "]"
    return "environments:\n  a:\n" + "".join(
        f"    {axis}: {versions}\n" for axis in ("python", "cuda", "jax", "pytorch")
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 1_000_001, "over 1 MB"),
        (_aliases(), "aliases"),
        (_many_cells(), "10,000 cells"),
        ("[" * 500 + "]" * 500, "nested"),
    ],
    ids=["size", "aliases", "cells", "depth"],
)
def test_runaway_files_are_refused_before_they_are_expanded(workspace, text, words):
    with pytest.raises(InputError, match=words):
        cells_of(workspace, text)


def test_a_users_feature_takes_options_and_conditions(workspace):
    feature = """
        options: {flavour: plain}
        env: {FLAVOUR: "${{ flavour }} on ${{ python }}"}
        when:
          - {if: {cuda: ">=12"}, conda: [cupy]}
    """
    workspace.write("features/own.yaml", feature)
    cells = cells_of(workspace, "environments: {a: {python: 3.12, cuda: [11.8, 12.4], features: [own: {flavour: $x}]}}")
    assert [(cell.spec.conda, cell.spec.env["FLAVOUR"]) for cell in cells] == [
        ((), "$x on 3.12"),
        (("cupy",), "$x on 3.12"),
    ]


def test_cells_that_share_a_feature_keep_their_own_values(workspace):
    workspace.write("features/own.yaml", 'options: {flavour: plain}\npip: ["${{ flavour }}==${{ python }}"]\n')
    matrix = """
        defaults: {python: [3.11, 3.12]}
        environments: {a: {features: [own]}, b: {features: [own: {flavour: hot}]}}
    """
    wanted = [cell.spec.pip.wanted for cell in cells_of(workspace, matrix)]
    assert wanted == [["plain==3.11"], ["plain==3.12"], ["hot==3.11"], ["hot==3.12"]]


@pytest.mark.parametrize(
    "use", ["run: ['echo ${{ name }}']", "checks: {a: 'echo ${{ name }}'}", "checks: {a: {script: 'echo ${{ name }}'}}"]
)
def test_an_option_is_never_pasted_into_shell_text(workspace, use):
    workspace.write("features/own.yaml", f"options: {{name: x}}\n{use}\n")
    with pytest.raises(InputError, match="can't be pasted into shell text"):
        cells_of(workspace, "environments: {a: {python: 3.12, features: [own]}}")


def test_a_user_adjusts_a_features_source(workspace):
    matrix = """
        environments:
          a:
            python: 3.12
            pytorch: 2.5
            features: [horovod]
            sources: {horovod: {git: ../fork, ref: main, env: {EXTRA: 1}}}
    """
    source = cells_of(workspace, matrix)[0].spec.sources["horovod"]
    assert (source.git, source.sdist) == ("../fork", None)
    assert (source.env["EXTRA"], source.env["HOROVOD_WITH_PYTORCH"]) == ("1", "1")


SHIPPED = [CHECKOUT / "environments/matrix.yaml", *sorted(CHECKOUT.glob("environments/examples/*.yaml"))]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_matrices_fit_the_schema_and_their_locks(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(schema_text()))
    project = Project(path)
    states = {project.lock_state(cell) for cell in project.cells()}
    assert states == {"current"} if path == SHIPPED[0] else "stale" not in states


def test_the_schema_is_committed_and_knows_a_wrong_key():
    assert (CHECKOUT / "environments/matrix.schema.json").read_text() == schema_text()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"environments": {"a": {"conad": []}}}, json.loads(schema_text()))
