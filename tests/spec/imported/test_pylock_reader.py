import pytest

from envkiln.base.platforms import ARM64
from support.toml_projects import declared_in, indexes_of, line_at, notes_of, refusal_of, written

DIGEST = "a" * 64
HASHES = f'hashes = {{ sha256 = "{DIGEST}" }}'
START = 'lock-version = "1.0"\ncreated-by = "test"\n'
LOCK = f"""{START}
requires-python = ">=3.10"
extras = ["gpu"]
dependency-groups = ["test"]
default-groups = ["default"]

[[packages]]
name = "app"
version = "1.0"
marker = "'default' in dependency_groups and python_version < '3.12'"
sdist = {{ url = "https://files.example/packages/ab/cd/{"e" * 60}/app-1.0.tar.gz", {HASHES} }}

[[packages]]
name = "engine"
version = "2.0"
marker = "'gpu' in extras"
index = "https://wheels.example/cu128"
wheels = [{{ url = "https://wheels.example/files/engine-2.0-py3-none-any.whl", {HASHES} }}]

[[packages]]
name = "tester"
marker = "'test' in dependency_groups or 'gpu' in extras and sys_platform == 'win32'"
vcs = {{ type = "git", url = "https://git.example/tester", requested-revision = "main", commit-id = "abc" }}

[[packages]]
name = "model"
directory = {{ path = ".", editable = true }}
"""


def test_extras_and_groups_choose_the_packages(tmp_path):
    path = written(tmp_path / "pylock.toml", LOCK)
    declared = declared_in(path)
    assert (declared.name, declared.python, declared.is_lock) == ("model", ">=3.10", True)
    assert declared.pip == [f'app==1.0 ; python_full_version < "3.12" --hash=sha256:{DIGEST}']
    assert line_at(declared.pip[0].origin) == 'name = "app"'
    assert notes_of(declared) == [
        "the project's own package, model, is left out unless `pip` names its folder",
        "not chosen, and so left out: the extra gpu; the group test",
    ]
    declared = declared_in(path, extras=["gpu"], groups=["test"])
    assert declared.pip[1:] == [f"engine==2.0 --hash=sha256:{DIGEST}", "tester @ git+https://git.example/tester@abc"]
    assert indexes_of(declared) == [("https://wheels.example/cu128", "engine")]


def test_without_an_index_each_python_gets_a_file_that_it_can_use(tmp_path):
    tags = ["cp311-abi3-manylinux_2_28_x86_64", "cp312-cp312-linux_x86_64", "cp310-cp310-win_amd64"]
    wheels = ", ".join(f'{{ url = "https://files.example/a-1-{tag}.whl", {HASHES} }}' for tag in tags)
    path = written(tmp_path / "pylock.gpu.toml", f'{START}[[packages]]\nname = "a"\nversion = "1"\nwheels = [{wheels}]')
    assert [line.partition("a-1-")[2].partition(" --hash")[0] for line in declared_in(path).pip] == [
        f'{tags[1]}.whl ; python_full_version >= "3.12" and python_full_version < "3.13"',
        f'{tags[0]}.whl ; python_full_version >= "3.11" and python_full_version < "3.12"'
        ' or python_full_version >= "3.13"',
    ]
    assert refusal_of(path, platform=ARM64).cause == "a has no file for linux/arm64"


@pytest.mark.parametrize(
    ("old", "new", "cause", "line"),
    [
        ('"1.0"\nc', '"2.0"\nc', "has format 2", 'lock-version = "2.0"'),
        ('version = "2.0"', 'version = "two"', "`packages.version` is not valid", 'version = "two"'),
        ("requires-python", "environments = [\"os_name == 'nt'\"]\n#", "not made for linux/amd64", "environments"),
        ('name = "tester"', 'name = "app"', "two versions of app", "[[packages]]"),
        ('"git"', '"hg"', "not a git repository", "vcs"),
    ],
)
def test_a_lock_that_cant_be_used_is_refused(tmp_path, old, new, cause, line):
    error = refusal_of(written(tmp_path / "pylock.toml", LOCK.replace(old, new)), groups=["test"])
    assert cause in error.cause
    assert line_at(error.origin).startswith(line)
