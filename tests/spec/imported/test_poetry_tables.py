import pytest
from pypi_simple import PYPI_SIMPLE_ENDPOINT

from support.toml_projects import declared_in, indexes_of, line_at, notes_of, refusal_of, written

PROJECT = """
[tool.poetry]
name = "My Model"

[tool.poetry.dependencies]
python = "^3.9"
numpy = [
    { version = "~1.24", python = "<3.12" },
    { version = "^2", python = ">=3.12" },
]
pywin32 = { version = "*", platform = "win32" }
uvloop = { version = "*", platform = "!=win32", markers = "platform_machine == 'x86_64'" }
wandb = { version = "0.17.*", optional = true, extras = ["media"] }
kernels = { git = "https://git.example/kernels.git", branch = "fast/path" }

[tool.poetry.extras]
train = ["WandB"]

[tool.poetry.dev-dependencies]
ruff = "*"

[tool.poetry.group.test]
include-groups = ["dev"]
dependencies.pytest = { version = ">=8", allow-prereleases = true }
"""


@pytest.fixture
def project(tmp_path):
    return lambda text: written(tmp_path / "pyproject.toml", text)


def test_the_main_dependencies_are_taken(project):
    declared = declared_in(project(PROJECT))
    assert (declared.name, declared.python) == ("my-model", ">=3.9,<4")
    assert declared.pip == [
        'numpy>=1.24,<1.25 ; python_full_version < "3.12"',
        'numpy>=2,<3 ; python_full_version >= "3.12"',
        "uvloop ; (platform_machine == 'x86_64') and (sys_platform != \"win32\")",
        "kernels @ git+https://git.example/kernels.git@fast/path",
    ]
    assert line_at(declared.pip[1].origin).startswith('{ version = "^2"')
    assert notes_of(declared) == ["not chosen, and so left out: the extra train; the groups test, dev"]


def test_extras_and_groups_add_theirs(project):
    declared = declared_in(project(PROJECT), extras=["train"], groups=["test"])
    assert declared.pip[4:] == ["wandb[media]==0.17.*", "pytest>=8,>=0.dev0", "ruff"]


@pytest.mark.parametrize(
    ("constraint", "specifiers"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^0", ">=0,<1"),
        ("^2.1.0+cu121", ">=2.1.0,<3"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.2", "==1.2"),
        ("1.x", "==1.*"),
        ("2.1.0+cpu", "==2.1.0+cpu"),
        (">= 1.2 < 2, != 1.5", ">=1.2,<2,!=1.5"),
        ("^1.2 || ^2.0", ">=1.2,<3"),
        ("1.* || 2.*", ">=1,<3"),
        ("<2 || >2", "!=2"),
    ],
)
def test_a_constraint_becomes_specifiers(project, constraint, specifiers):
    declared = declared_in(project(f'[tool.poetry.dependencies]\na = "{constraint}"'))
    assert (declared.pip, declared.notes) == ([f"a{specifiers}"], [])


def test_of_ranges_with_a_gap_the_newest_is_taken(project):
    declared = declared_in(project('[tool.poetry.dependencies]\npython = "~2.7 || ^3.6"'))
    assert (declared.python, notes_of(declared)) == (
        ">=3.6,<4",
        ["python allows several ranges; only >=3.6,<4 is used"],
    )


@pytest.mark.parametrize(
    ("priority", "indexes"),
    [
        ("primary", [("https://own.example",)]),
        ("explicit", [("https://own.example", "a")]),
        ("supplemental", [("https://own.example/", "a"), (PYPI_SIMPLE_ENDPOINT,), ("https://own.example",)]),
    ],
)
def test_a_sources_priority_places_it(project, priority, indexes):
    path = project(f"""
        [tool.poetry]
        dependencies.a = {{ version = "*", source = "Own" }}
        source = [{{ name = "own", url = "https://own.example", priority = "{priority}" }}]
    """)
    assert indexes_of(declared_in(path)) == indexes


def test_beside_the_standard_list_poetrys_only_gives_sources(project):
    path = project("""
        [project]
        name = "model"
        dependencies = ["torch (>=2)"]
        optional-dependencies.gpu = ["torch"]
        [tool.poetry]
        dependencies.unlisted = "*"
        dependencies.torch = [
            { source = "cpu", markers = "extra != 'gpu'" },
            { source = "gpu", markers = "extra == 'gpu'" },
        ]
        source = [
            { name = "cpu", url = "https://wheels.example/cpu", priority = "explicit" },
            { name = "gpu", url = "https://wheels.example/gpu", priority = "explicit" },
        ]
    """)
    assert declared_in(path).pip == ["torch>=2"]
    assert indexes_of(declared_in(path)) == [("https://wheels.example/cpu", "torch")]
    assert indexes_of(declared_in(path, extras=["gpu"])) == [("https://wheels.example/gpu", "torch")]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('"latest"', "not a range of versions"),
        ("1.2", "expected a string"),
        ('{ verison = "1" }', "unknown key 'verison'"),
        ('{ source = "own" }', "no source named 'own'"),
    ],
)
def test_a_wrong_entry_is_refused(project, entry, cause):
    error = refusal_of(project(f"[tool.poetry.dependencies]\na = {entry}"))
    assert cause in error.cause
    assert error.origin.line == 2
