"""The standard tables of a pyproject.toml, and uv's."""

import pytest

from envkiln.base.platforms import ARM64
from envkiln.spec.language.requirements import read_requirements
from support.toml_projects import CHOSEN_AT, declared_in, indexes_of, line_at, notes_of, refusal_of, written

STANDARD = """
[project]
name = "My_Model"
requires-python = ">= 3.10"
dependencies = [
    "NumPy >=1.26",  # "a comment"
    "pywin32; sys_platform == 'win32'",
    "tomli; python_version < '3.11'",
    "mkl; platform_machine == 'x86_64'",
]

[project.optional-dependencies]
train = ["wandb[media]"]
Fast_Path = ["triton"]
all = ["my-model[train]", "my.model[fast-path]; python_version >= '3.12'"]

[dependency-groups]
test = ["pytest", "my-model[train]"]
dev = [{ include-group = "Test" }, "ruff"]
"""
TORCH = """
[project]
name = "model"
dependencies = ["torch>=2"]
optional-dependencies = { cpu = ["torch"], gpu = ["torch"], both = ["model[cpu,gpu]"] }

[tool.uv]
conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
sources.torch = [{ index = "cpu", extra = "cpu" }, { index = "gpu", extra = "gpu" }]

[[tool.uv.index]]
name = "cpu"
url = "https://wheels.example/cpu"
explicit = true

[[tool.uv.index]]
name = "gpu"
url = "https://wheels.example/cu128"
explicit = true
"""


@pytest.fixture
def project(tmp_path):
    return lambda text: written(tmp_path / "pyproject.toml", text)


def with_uv(dependencies, settings):
    return f'[project]\nname = "model"\ndependencies = {dependencies}\n[tool.uv]\n{settings}\n'


def test_the_main_dependencies_are_taken_with_their_lines(project):
    declared = declared_in(project(STANDARD))
    assert (declared.name, declared.python, declared.is_lock) == ("my-model", ">=3.10", False)
    assert [(line.origin.line, line) for line in declared.pip] == [
        (5, "numpy>=1.26"),
        (7, 'tomli ; python_version < "3.11"'),
        (8, 'mkl ; platform_machine == "x86_64"'),
    ]
    assert notes_of(declared) == ["not chosen, and so left out: the extras train, fast-path, all; the groups test, dev"]
    assert len(declared_in(project(STANDARD), platform=ARM64).pip) == 2


def test_an_extra_that_names_the_project_passes_its_marker_on(project):
    declared = declared_in(project(STANDARD), extras=["ALL"], groups=["dev"])
    assert sorted(declared.pip[3:]) == ["pytest", "ruff", 'triton ; python_full_version >= "3.12"', "wandb[media]"]
    assert declared.notes == []


@pytest.mark.parametrize(("kind", "known"), [("extra", "all, fast-path, train"), ("group", "dev, test")])
def test_an_unknown_choice_lists_the_known_ones(project, kind, known):
    error = refusal_of(project(STANDARD), **{f"{kind}s": ["trian"]})
    assert (error.cause, error.hint) == (f"pyproject.toml has no {kind} 'trian'", f"choose from {known}")
    assert error.origin == CHOSEN_AT


def test_a_group_that_includes_itself_is_refused(project):
    path = project('[dependency-groups]\na = [{include-group = "b"}]\nb = [{include-group = "a"}]')
    error = refusal_of(path, groups=["a"])
    assert (error.cause, error.origin.line) == ("the group 'a' includes itself", 3)


def test_dynamic_dependencies_come_from_their_files(project, tmp_path):
    base = written(tmp_path / "needs/base.txt", "# base\n\nnumpy<2  # why\n")
    path = project("""
        [project]
        name = "model"
        dynamic = ["dependencies", "optional-dependencies"]
        [tool.setuptools.dynamic]
        dependencies = { file = ["needs/base.txt"] }
        optional-dependencies.docs = { file = "needs/docs.txt" }
    """)
    declared = declared_in(path)
    assert (declared.pip, declared.pip[0].origin[:2], declared.files) == (["numpy<2"], (base, 3), [base])
    assert refusal_of(path, extras=["docs"]).origin.line == 6


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        ("[tool.black]\nx = 1", "lists no dependencies", 1),
        ('[project]\ndynamic = ["dependencies"]', "only the project's build code knows", 2),
        ('[project]\ndependencies = "numpy"', "expected a list in `project.dependencies`", 2),
        ('[project]\ndependencies = [\n"a",\n"numpy=2"]', "'numpy=2' is not a requirement", 4),
        ('[project]\nrequires-python = "3.10"', "not a range of versions", 2),
        ('[project]\n\ndependencies = ["a",', "not valid TOML", 3),
        ("[project]\n<<<<<<< HEAD\n", "merge conflict", 2),
        (with_uv(["a"], 'sources.a = { index = "x" }'), "no index named 'x'", 5),
        (with_uv(["a"], "sources.a = { workspace = true }"), "no member a", 5),
        (with_uv(["a"], 'sources.a = { git = "x", brnach = "y" }'), "unknown key 'brnach'", 5),
        (with_uv(["a"], 'sources.a = { path = "x", marker = "linux" }'), "not a marker", 5),
        (with_uv(["a"], 'exclude-newer = "2024-13-01"'), "not a date", 5),
        (with_uv(["a"], 'exclude-newer = "soon"'), "not a date or a period", 5),
        (with_uv(["a"], 'exclude-newer = "P9999W"'), "more than 9999 days", 5),
    ],
)
def test_a_fault_is_refused_at_its_line(project, text, cause, line):
    error = refusal_of(project(text))
    assert cause in error.cause
    assert error.origin.line == line


def test_an_extra_chooses_its_index(project):
    assert indexes_of(declared_in(project(TORCH))) == []
    declared = declared_in(project(TORCH), extras=["gpu"])
    assert indexes_of(declared) == [("https://wheels.example/cu128", "torch")]
    assert line_at(declared.indexes[0].url.origin) == 'url = "https://wheels.example/cu128"'


@pytest.mark.parametrize("extras", [["cpu", "gpu"], ["both"]])
def test_conflicting_extras_are_refused(project, extras):
    error = refusal_of(project(TORCH), extras=extras)
    assert error.cause == "the extra 'cpu' and the extra 'gpu' can't be installed together"


def test_indexes_keep_uvs_order(project):
    settings = """
        extra-index-url = ["https://c.example"]
        find-links = ["wheels"]
        sources = { a = { index = "a" }, b = { index = "b" }, f = { index = "f" } }
        index = [
            { url = "https://last.example", default = true },
            { url = "https://a.example", name = "a" },
            { url = "https://b.example", name = "b" },
            { url = "https://f.example/all.html", name = "f", format = "flat", explicit = true },
        ]
    """
    declared = declared_in(project(with_uv(["a", "b", "f"], settings)))
    general = [(f"https://{name}.example",) for name in ("a", "b", "c", "last")]
    assert indexes_of(declared) == [("https://b.example/", "b"), *general]
    assert declared.pip[3:] == ["-f ./wheels", "-f https://f.example/all.html"]


def test_a_source_for_some_pythons_leaves_the_others_to_the_index(project):
    settings = """sources.a = [
        { url = "https://files.example/a-1-py3-none-any.whl", marker = "python_version == '3.10'" },
        { path = "not-here", marker = "sys_platform == 'darwin'" },
    ]"""
    assert declared_in(project(with_uv(["a>=1; python_version >= '3.9'"], settings))).pip == [
        "a @ https://files.example/a-1-py3-none-any.whl"
        ' ; python_full_version >= "3.10" and python_full_version < "3.11"',
        'a>=1 ; python_full_version >= "3.9" and python_full_version < "3.10" or python_full_version >= "3.11"',
    ]


def test_an_index_for_some_pythons_becomes_a_page_of_links(project):
    settings = """
        sources.a = { index = "old", marker = "python_version < '3.11'" }
        index = [{ name = "old", url = "https://old.example/simple", explicit = true }]
    """
    declared = declared_in(project(with_uv(["a"], settings)))
    assert (declared.pip[-1], declared.indexes) == ("-f https://old.example/simple/a/", [])
    assert "a has more than one index" in notes_of(declared)[0]


def test_sources_become_addresses(project, tmp_path):
    (tmp_path / "my lib").mkdir()
    settings = """
        sources.a = { git = "git@git.example:team/a.git", tag = "v1", subdirectory = "py" }
        sources.b = { path = "my lib", editable = true }
    """
    declared = declared_in(project(with_uv(["a[x]>=1", "b; python_version < '3.12'"], settings)))
    git, folder = read_requirements(declared.pip).direct
    assert (git.place, git.ref, git.subdirectory, git.extras) == ("ssh://git@git.example/team/a.git", "v1", "py", "[x]")
    assert (folder.place.as_path(), folder.is_editable) == (tmp_path / "my lib", True)
    assert folder.marker == 'python_version < "3.12"'


def test_a_members_siblings_never_come_from_an_index(project, tmp_path):
    sources = "sources = { app = { workspace = true }, core = { workspace = true }, tools = { workspace = true } }"
    path = project(with_uv(["app"], f'workspace.members = ["libs/*"]\nconstraint-dependencies = ["six<2"]\n{sources}'))
    app = written(tmp_path / "libs/app/pyproject.toml", '[project]\nname = "app"\ndependencies = ["core", "rich"]')
    written(tmp_path / "libs/core/pyproject.toml", '[project]\nname = "core"\ndependencies = ["tools", "app"]')
    written(tmp_path / "libs/tools/pyproject.toml", with_uv(["six"], "package = false").replace("model", "tools"))
    declared = declared_in(path)
    assert declared.pip == ["-e app @ ./libs/app", "-e core @ ./libs/core", "six"]
    assert len(declared.files) == 3
    member = declared_in(app)
    assert ("rich" in member.pip, member.constraints, path in member.files) == (True, ["six<2"], True)
    assert read_requirements(member.pip).direct[0].place.as_path() == tmp_path / "libs/core"


def test_a_root_with_no_project_installs_its_members(project, tmp_path):
    written(tmp_path / "app/pyproject.toml", '[project]\nname = "app"')
    assert declared_in(project('[tool.uv.workspace]\nmembers = ["app"]')).pip == ["-e app @ ./app"]


def test_uvs_settings_are_taken_or_noted(project):
    settings = """
        constraint-dependencies = ["numpy<2"]
        override-dependencies = ["protobuf>=4", { package = { name = "a" }, dependencies = ["b"] }]
        exclude-dependencies = ["OpenCV_Python"]
        exclude-newer = 2024-05-06T07:08:09Z
        prerelease = "allow"
        no-binary-package = ["lxml"]
        resolution = "lowest"
        index-strategy = "unsafe-best-match"
        cache-dir = "x"
    """
    declared = declared_in(project(with_uv([], settings)))
    assert [declared.constraints, declared.overrides] == [["numpy<2"], ["protobuf>=4"]]
    assert (declared.excluded, declared.exclude_newer) == (["opencv-python"], "2024-05-06T07:08:09+00:00")
    assert declared.pip == ["--pre", "--no-binary lxml"]
    noted = sorted(line_at(note.at).split()[0] for note in declared.notes)
    assert noted == ["index-strategy", "override-dependencies", "resolution"]


def test_a_period_is_taken(project):
    declared = declared_in(project(with_uv([], 'exclude-newer = "1 week"')))
    assert (declared.exclude_newer, notes_of(declared)) == ("7 days", [])


def test_a_uv_toml_replaces_the_settings(project, tmp_path):
    settings = written(tmp_path / "uv.toml", 'index-url = "https://b.example"')
    declared = declared_in(project(with_uv([], 'index-url = "https://a.example"')))
    assert (indexes_of(declared), declared.files) == ([("https://b.example",)], [settings])
