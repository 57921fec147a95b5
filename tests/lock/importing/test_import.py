"""`import` and `from`, on made-up packages."""

import codecs
import re

import pytest

from support.packages import commit

DEFAULTS = """\
# The site's images.
defaults: {base: 'oci:../base', conda_cli: false, bytecode: false}
environments:
  old: {python: 3.11}  # Kept for the course.
"""
ENVIRONMENT = """\
name: My Model
channels: [pytorch, defaults]
dependencies:
  - python=3.12
  - defaults::tool=1.0
  - native[version='>=1']
  - pip:
      - lib==1.0
  - pip:
      - other
variables:
  MODE: fast
prefix: /home/someone/envs/model
"""


@pytest.fixture
def site(made_up, repository):
    made_up.write("matrix.yaml", DEFAULTS)
    for version in ("1.0", "2.0"):
        repository.conda("tool", version)
        repository.wheel("lib", version)
    repository.conda("native")
    repository.wheel("other", requires=["lib"])
    return made_up


def saved(site, name, text):
    (path := site.path / "repo" / name).parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def lines_of(notes):
    return {int(line) for note in notes for line in re.findall(r"^[\w.]+:(\d+):", note)}


def test_an_environment_is_added_locked_and_built_and_the_matrix_keeps_its_text(site):
    imported = site.json("import", saved(site, "environment.yml", ENVIRONMENT).parent)
    assert (imported["cells"], imported["needs"]) == (["my-model:py3.12-cpu"], [])
    assert {2} <= lines_of(imported["notes"])
    assert site.matrix.read_text().startswith(DEFAULTS)
    assert (site.locked("conda")["tool"], site.locked("pypi")) == ("1.0", {"lib": "1.0", "other": "1.0"})
    site.envkiln("build", "my-model", "--frozen")
    assert site.project.images.current(site.project.cell("my-model")).env["MODE"] == "fast"


def test_variables_that_were_written_for_a_shell_or_hold_a_token(site):
    variables = "  PATH: /mine:$PATH\n  DATA: ${CONDA_PREFIX}/data\n  HF_TOKEN: hf_abcdef\n"
    path = saved(site, "environment.yml", f"dependencies: [python=3.12]\nvariables:\n{variables}")
    assert {3, 4, 5} <= lines_of(site.json("import", path, "--offline", "--name", "new")["notes"])
    spec = site.project.cell("new").spec
    assert (spec.prepend, spec.env) == ({"PATH": ("/mine",)}, {"DATA": "/opt/conda/data"})


def test_the_file_stays_the_source_of_truth(site):
    site.envkiln("import", path := saved(site, "environment.yml", ENVIRONMENT))
    path.write_text(f"# A remark.\n{ENVIRONMENT}")
    site.envkiln("lock", "--check", "my-model")
    path.write_text(ENVIRONMENT.replace("lib==1.0", "lib==2.0"))
    assert "environment.yml changed" in site.envkiln("lock", "--check", "my-model", status=1).stdout
    site.envkiln("lock", "my-model")
    assert site.locked("pypi")["lib"] == "2.0"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("environment.yml", ENVIRONMENT),
        ("requirements.txt", "lib==1.0 \\\n  # via other\nother\n"),
        ("pyproject.toml", '[project]\nname = "x"\nversion = "1"\ndependencies = ["lib==1.0", "other"]\n'),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(site, name, text):
    def spec_after(data):
        site.write("matrix.yaml", DEFAULTS)
        imported = site.json("import", saved(site, name, data), "--offline", "--name", "new")
        return imported, site.project.cell("new").record(with_settings=True)

    windows = text.replace("\n", "\r\n")
    clean = spec_after(text)
    assert clean[1]["pip"] == ["lib==1.0", "other"]
    for data in (windows.encode(), codecs.BOM_UTF8 + text.encode(), windows.encode("utf-16")):
        assert spec_after(data) == clean


def test_an_export_of_another_system_is_loosened_as_little_as_possible(site, repository):
    repository.conda("gone", "1.2.5")
    repository.conda("gone", "1.3.0")
    repository.wheel("moved", "3.1")
    lines = ["_libgcc_mutex=0.1=main", "ncurses=6.4=h6a_0", "zlib=1.2=h5e_0", "python=3.12.4=h955_0"]
    lines += ["tool=1.0=h12_3", "gone=1.2.3=h0_0", "moved=3.1=py312h_0"]
    export = "dependencies:\n" + "".join(f"  - {line}\n" for line in lines)
    imported = site.json("import", saved(site, "environment.yml", export))
    assert {"tool": "1.0", "gone": "1.2.5", "python": "3.12.4"}.items() <= site.locked("conda").items()
    assert site.locked("pypi") == {"moved": "3.1"}
    assert lines_of(imported["notes"]) >= set(range(2, 9))


def test_a_freeze_of_a_conda_environment_names_paths_that_are_not_here(site):
    freeze = "lib @ file:///home/conda/feedstock_root/build_artifacts/lib_1700000000000/work\nother==1.0\n"
    assert 1 in lines_of(site.json("import", saved(site, "requirements.txt", freeze), "--python", "3.12")["notes"])
    assert site.locked("pypi") == {"lib": "2.0", "other": "1.0"}


def test_addresses_are_listed_offline_and_pinned_online(site, repository, tmp_path):
    far = repository.part("far")
    wheel = f"{far.url}/simple/far/{far.wheel('far').name}"
    head = commit(tmp_path / "code", {"pyproject.toml": '[project]\nname = "code"\nversion = "1"\n'})
    path = saved(site, "requirements.txt", f"far @ {wheel}\ncode @ git+file://{tmp_path}/code@main\n")
    asked = len(repository.requests)
    assert site.json("import", path, "--offline")["needs"] == [wheel, f"file://{tmp_path}/code"]
    assert (len(repository.requests), list(site.path.glob("environments/locks"))) == (asked, [])
    for tool in ("setuptools", "wheel", "packaging"):
        repository.wheel(tool, "99")
    site.write("matrix.yaml", DEFAULTS)
    site.envkiln("import", path, "--python", "3.12")
    assert site.locked("pypi") == {"far": "1.0"}
    assert head in site.lock_file.read_text()


def test_an_index_that_only_supplements_the_public_one_comes_after_it(site, repository):
    (extra := repository.part("extra")).wheel("lib", "9.0")
    extra.wheel("only_here")
    source = f'[[tool.poetry.source]]\nname = "extra"\nurl = "{extra.url}/simple"\npriority = "supplemental"\n'
    path = saved(site, "pyproject.toml", f'[tool.poetry.dependencies]\nlib = "*"\nonly-here = "*"\n{source}')
    assert site.json("import", path, "--python", "3.12")["needs"] == [f"{extra.url}/simple"]
    assert site.locked("pypi") == {"lib": "2.0", "only-here": "1.0"}


def test_the_fleet_decides_where_the_file_names_no_cuda(site):
    path = saved(site, "requirements.txt", "torch\n")
    site.write("fleet.yaml", "nodes: {old: {gpu: V100, driver: 470.57.02}}")
    assert site.json("import", path, "--offline")["cells"][0].endswith("cuda11.8")


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("notes.yml", "title: plans\n", "does not recognize the format"),
        ("environment.yml", "dependencies:\n  - tool\n  - vc=14.2=h21_1\n", r"environment.yml:3.*Windows"),
        ("environment.yml", "dependencies:\n  - python=3.12\n  - nowhere\n", r"environment.yml:3.*'nowhere'"),
        ("requirements.txt", "lib\nnowhere\n", r"requirements.txt:2.*nowhere"),
        ("requirements.txt", "lib==1.0\nother\nlib>=2\n", r"(?s)requirements.txt:1.*requirements.txt:3"),
        ("requirements.txt", "lib\nfar @ http://127.0.0.1:1/far-1-py3-none-any.whl\n", r"requirements.txt:2.*127"),
        ("requirements.txt", "lib\ngit+http://127.0.0.1:1/code.git@main\n", r"(?s)requirements.txt:2.*--without code"),
        ("requirements.txt", "lib\n--extra-index-url http://127.0.0.1:1/simple\n", r"requirements.txt:2.*127"),
        ("environment.yml", "channels:\n  - http://127.0.0.1:1/own\ndependencies: [tool]\n", r"environment.yml:2"),
        ("requirements.txt", "lib\n-e ./missing\n", r"requirements.txt:2.*missing"),
    ],
)
def test_bad_input_names_its_line_and_changes_nothing(site, name, text, said):
    path = saved(site, name, text)
    before = site.files()
    process = site.start("import", path, "--python", "3.12")
    refusal = process.communicate()[1]
    assert process.returncode in (1, 2) and re.search(said, refusal) and "hint: " in refusal
    assert site.files() == before
    if hinted := re.search(r"--without \S+", refusal):
        site.envkiln("import", path, "--python", "3.12", *hinted[0].split())


def test_a_folder_with_no_matrix_gets_one(workspace):
    (workspace.path / "requirements.txt").write_text("torch==2.1.0+cu118\n")
    workspace.envkiln("import", ".", "--offline", "--name", "model")
    assert [cell["cell"] for cell in workspace.json("list")] == ["model:pytorch2.1-py3.11-cuda11.8"]


def test_a_name_that_is_taken_is_refused(site):
    path = saved(site, "requirements.txt", "lib\n")
    assert "--name" in site.envkiln("import", path, "--name", "old", "--offline", status=2).stderr


def test_a_remark_on_many_lines_is_printed_once_and_json_has_them_all(workspace):
    tools = [f"cuda-{name}" for name in ("nvcc", "gdb", "cupti", "nvtx", "nvrtc", "cudart")]
    lines = ["python=3.10", "pytorch-cuda=11.8", *tools]
    (workspace.path / "environment.yml").write_text(f"channels: [pyg]\ndependencies: [{', '.join(lines)}]\n")
    command = ("import", "environment.yml", "--offline", "--name")
    printed, verbose = workspace.envkiln(*command, "a").stdout, workspace.envkiln(*command, "b", "-v").stdout
    assert "needs access to:\n  the conda channel pyg\n" in printed
    assert printed.count("cudatoolkit") == 1 and "and 2 more)" in printed and "`python: 3.10`" not in printed
    notes = workspace.json(*command, "c")["notes"]
    assert all(note in verbose for note in notes) and all(tool in verbose for tool in tools)
