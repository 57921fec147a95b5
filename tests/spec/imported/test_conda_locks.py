"""pixi.lock, conda-lock.yml and @EXPLICIT lists are read as their own tools read them."""

import pytest
import rattler

from envkiln.base.errors import InputError
from envkiln.base.platforms import AMD64, ARM64
from envkiln.spec.imported.reading import read_declared
from envkiln.spec.language.requirements import read_requirements
from support.toml_projects import named_by_from

SHA, MD5, COMMIT = "a" * 64, "b" * 32, "c" * 40
MAIN, SITE = "https://conda.invalid/conda-forge", "https://conda.invalid/site/label/dev"
PYTHON = f"{MAIN}/linux-64/python-3.12.4-h1_0_cpython.conda"
CODEC = f"{SITE}/noarch/my-codec-1%21164.3-0.tar.bz2"
SIX = f"https://files.invalid/packages/ab/cd/{'e' * 60}/six-1.16.0-py2.py3-none-any.whl"
TORCH = "https://wheels.invalid/whl/cu124/torch-2.5.1%2Bcu124-cp312-cp312-linux_x86_64.whl"
CONDA_LINES = [
    f'{MAIN}::python[version="==3.12.4",build="h1_0_cpython",sha256="{SHA}"]',
    f'{SITE}::my-codec[version="==1!164.3",build="0",md5="{MD5}"]',
]

PIXI = f"""\
version: 6
environments:
  default:
    channels:
    - url: {SITE}/
    - url: {MAIN}/
    indexes:
    - https://index.invalid/simple
    - https://extra.invalid/simple
    packages:
      linux-64:
      - conda: {PYTHON}
      - conda: {CODEC}
      - pypi: {SIX}
      - pypi: {TORCH}
      - pypi: git+https://git.invalid/tool.git?subdirectory=python&branch=main#{COMMIT}
      - pypi: ./
      osx-arm64:
      - conda: {CODEC}
  mac:
    channels:
    - url: {SITE}/
    packages:
      osx-arm64:
      - conda: {CODEC}
packages:
- conda: {PYTHON}
  sha256: {SHA}
  md5: {MD5}
- conda: {CODEC}
  name: my-codec
  version: 1!164.3
  build: '0'
  md5: {MD5}
- pypi: {SIX}
  name: six
  version: 1.16.0
  sha256: {SHA}
- pypi: {TORCH}
  name: torch
  version: 2.5.1+cu124
- pypi: git+https://git.invalid/tool.git?subdirectory=python&branch=main#{COMMIT}
  name: tool
  version: '2.0'
- pypi: ./
  name: app
  version: '0.1'
  sha256: {SHA}
  editable: true
"""


def entry(name, url, hashes, manager="conda", platform="linux-64", category="main", version="1.16.0"):
    return (
        f"- name: {name}\n  version: {version}\n  manager: {manager}\n  platform: {platform}\n  dependencies: {{}}\n"
        f"  url: {url}\n  hash: {{{hashes}}}\n  category: {category}\n  optional: false\n"
    )


CONDA_LOCK = (
    "version: 1\nmetadata:\n  channels:\n  - url: defaults\n  - url: conda-forge\n  - url: unused\npackage:\n"
    + entry("python", PYTHON, f"md5: {MD5}, sha256: {SHA}")
    + entry("my-codec", CODEC, f"md5: {MD5}")
    + entry("my-codec", CODEC, f"md5: {MD5}", platform="win-64")
    + entry("__glibc", "file:///virtual/linux-64/__glibc-2.17-0.tar.bz2", f"md5: {MD5}")
    + entry("six", SIX, f"sha256: {SHA}", "pip")
    + entry("torch", TORCH, f"sha256: {SHA}", "pip", category="dev")
    + entry("torch", TORCH, f"sha256: {SHA}", "pip", category="docs")
    + entry("tool", f"git+https://git.invalid/tool.git@{COMMIT}", f"sha256: {COMMIT}", "pip", category="docs")
)
EXPLICIT = f"# platform: linux-64\n@EXPLICIT\n{PYTHON}#{SHA}\n\n{CODEC}#{MD5}\n# pip six @ {SIX}#sha256={SHA}\n"
FILES = {"pixi.lock": PIXI, "conda-lock.yml": CONDA_LOCK, "conda-linux-64.lock": EXPLICIT}


@pytest.fixture
def read(tmp_path):
    def read(name, text=None, platform=AMD64, **chosen):
        (path := tmp_path / name).write_text(FILES[name] if text is None else text)
        return read_declared(named_by_from(path, **chosen), platform)

    return read


def refusal(read, *arguments, **options):
    with pytest.raises(InputError) as caught:
        read(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("name", FILES)
def test_each_pin_keeps_its_channel_its_hash_and_its_line(read, name):
    declared, lines = read("any-name", FILES[name]), FILES[name].split("\n")
    assert (declared.is_lock, declared.conda) == (True, CONDA_LINES)
    assert declared.pip[0] == f"six==1.16.0 --hash=sha256:{SHA}"
    assert {MAIN, SITE} <= set(declared.channels)
    for line, address in zip([*declared.conda, declared.pip[0]], [PYTHON, CODEC, SIX], strict=True):
        assert address in lines[line.origin.line - 1]
    assert [rattler.MatchSpec(line).name.normalized for line in declared.conda] == ["python", "my-codec"]


def test_pixis_packages_from_no_named_index_keep_their_addresses(read):
    declared = read("pixi.lock")
    git = f"tool @ git+https://git.invalid/tool.git@{COMMIT}#subdirectory=python"
    assert declared.pip[1:] == [f"torch @ {TORCH}", git, "-e ./"]
    assert [direct.kind for direct in read_requirements(declared.pip).direct] == ["file", "git", "folder"]
    assert [index.url for index in declared.indexes] == ["https://extra.invalid/simple", "https://index.invalid/simple"]
    assert declared.channels == [SITE, MAIN]


def test_rattlers_newest_format_says_the_same(read, tmp_path):
    before = read("pixi.lock")
    rattler.LockFile.from_path(tmp_path / "pixi.lock").to_path(tmp_path / "newest")
    after = read("pixi.lock", (tmp_path / "newest").read_text())
    assert sorted(after.conda) == sorted(before.conda) and len(after.pip) == len(before.pip)
    assert "app is not installed as editable" in str(after.notes[0])


def test_pixis_older_formats_are_read(read):
    head = f"version: 5\nenvironments:\n  default:\n    packages:\n      linux-64:\n      - conda: {PYTHON}\n"
    assert (
        read("pixi.lock", f"{head}packages:\n- {{kind: conda, url: '{PYTHON}', sha256: {SHA}}}").conda
        == CONDA_LINES[:1]
    )
    assert read("pixi.lock", CONDA_LOCK.replace("version: 1\n", "version: 3\n")).conda == CONDA_LINES


def test_a_requirements_own_index_serves_only_it(read):
    declared = read(
        "pixi.lock", PIXI.replace("  name: torch", "  index: https://wheels.invalid/whl/cu124\n  name: torch")
    )
    assert (declared.pip[1], declared.indexes[0].only) == ("torch==2.5.1+cu124", ("torch",))


def test_what_pixi_builds_from_source_is_noted(read):
    declared = read("pixi.lock", PIXI.replace("pypi: ./", "conda_source: app[12ab34cd] @ ../secret"))
    assert "app is left out" in (note := str(declared.notes[0])) and "secret" not in note


def test_groups_choose_among_pixis_platforms_with_one_subdir(read):
    text = PIXI.replace("osx-arm64", "gpu") + "platforms:\n- name: linux-64\n- {name: gpu, subdir: linux-64}\n"
    assert "for gpu, name it in `groups`" in str(read("pixi.lock", text).notes[0])
    assert read("pixi.lock", text, groups=["gpu"]).conda == CONDA_LINES[1:]


def test_categories_add_to_main(read):
    assert len(read("conda-lock.yml").pip) == 1
    declared = read("conda-lock.yml", groups=["dev", "docs"])
    git = f"tool @ git+https://git.invalid/tool.git@{COMMIT}"
    assert (declared.conda, declared.pip[1:]) == (CONDA_LINES, [f"torch @ {TORCH} --hash=sha256:{SHA}", git])
    assert declared.channels == [SITE, MAIN, "unused"]


@pytest.mark.parametrize(("ending", "field"), [("", ""), (f"#sha256:{SHA}", f',sha256="{SHA}"'), ("  # why", "")])
def test_a_lists_hashes_are_optional(read, ending, field):
    (line,) = read("list.txt", f" @EXPLICIT\r\n{PYTHON}{ending}\r\n").conda
    assert line.endswith(f'build="h1_0_cpython"{field}]')


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("pixi.lock", {"platform": ARM64}, ["only for linux-64, osx-arm64", "platform add linux-aarch64"]),
        ("pixi.lock", {"groups": ["mac"]}, ["only for osx-arm64", "`groups: [default]`"]),
        ("pixi.lock", {"groups": ["mak"]}, ["matrix.yaml", "did you mean 'mac'?"]),
        ("pixi.lock", {"groups": ["mac", "default"]}, ["only one pixi environment"]),
        ("pixi.lock", {"extras": ["mac"]}, ["has no extras"]),
        ("conda-lock.yml", {"platform": ARM64}, ["only for linux-64, win-64", "--platform linux-aarch64"]),
        ("conda-lock.yml", {"groups": ["doc"]}, ["did you mean 'docs'?"]),
        ("conda-linux-64.lock", {"platform": ARM64}, [":3:", "only for linux-64", "`platform: linux/amd64`"]),
        ("conda-linux-64.lock", {"groups": ["dev"]}, ["no extras or groups"]),
    ],
)
def test_a_choice_that_the_file_lacks_is_refused(read, name, options, words):
    message = refusal(read, name, **options)
    assert all(word in message for word in words), message


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        *((name, "\n", "\n<<<<<<< HEAD\n", ":2:1: the file has an unresolved merge conflict") for name in FILES),
        *((name, SHA, SHA[:-1], "is not a valid sha256 hash") for name in FILES),
        ("pixi.lock", "version: 6", "version: 8", "upgrade envkiln"),
        ("pixi.lock", "\n- pypi: ./", "\n- pypi: ./other", ":17:15: the lock doesn't describe"),
        ("conda-lock.yml", "manager: pip", "manager: npm", "unknown manager"),
        ("conda-linux-64.lock", "/noarch/", "/win-64/", "my-codec is for win-64"),
        ("conda-linux-64.lock", "/noarch/", "/files/", "is not in a conda channel"),
        (
            "conda-linux-64.lock",
            "@EXPLICIT",
            "@EXPLICIT\nhttps://me:hunter2@conda.invalid/x",
            "'https://conda.invalid/x' is",
        ),
    ],
)
def test_damage_is_named(read, name, old, new, cause):
    assert cause in refusal(read, name, FILES[name].replace(old, new, 1))


def damaged(text):
    lines = text.split("\n")
    yield from (text[:length] for length in range(0, len(text), 13))
    for number, line in enumerate(lines):
        key = line.partition(": ")[0].removesuffix(":")
        for wrong in ("", f"{key}:", f"{key}: [a]", f"{key}: {{a: b}}", f"{key}: 'http://['", f'{key}: ~a"/'):
            yield "\n".join([*lines[:number], wrong, *lines[number + 1 :]])


@pytest.mark.parametrize("name", FILES)
def test_no_damage_gives_a_traceback(read, name):
    for text in damaged(FILES[name]):
        try:
            read(name, text)
        except InputError as error:
            assert error.origin and error.hint
